//! The only imports that install their package unasked. A misspelt name must never fetch a stranger's.

const NAMED_AS_IMPORTED: &str = "aiohttp altair arrow astropy attrs bokeh chardet click cryptography duckdb faker geopandas \
    h5py html5lib httpx hypothesis imageio jinja2 joblib jsonschema lightgbm lxml markdown matplotlib mpmath msgpack \
    networkx nltk numba numpy openpyxl orjson pandas pdfplumber plotly polars psutil pyarrow pydantic pygments pypdf \
    pytest pytz qrcode rapidfuzz regex reportlab requests rich scipy seaborn shapely sqlalchemy statsmodels sympy \
    tabulate toml tomli tqdm unidecode wordcloud xarray xgboost xlrd xlsxwriter xmltodict";

const NAMED_OTHERWISE: [(&str, &str); 14] = [
    ("Bio", "biopython"),
    ("PIL", "pillow"),
    ("bs4", "beautifulsoup4"),
    ("cv2", "opencv-python-headless"),
    ("dateutil", "python-dateutil"),
    ("docx", "python-docx"),
    ("dotenv", "python-dotenv"),
    ("fitz", "pymupdf"),
    ("jwt", "pyjwt"),
    ("mpl_toolkits", "matplotlib"),
    ("pptx", "python-pptx"),
    ("skimage", "scikit-image"),
    ("sklearn", "scikit-learn"),
    ("yaml", "pyyaml"),
];

pub fn package_for(module: &str) -> Option<&'static str> {
    let same = || NAMED_AS_IMPORTED.split(' ').find(|name| *name == module);
    NAMED_OTHERWISE.iter().find(|(name, _)| *name == module).map(|(_, package)| *package).or_else(same)
}
