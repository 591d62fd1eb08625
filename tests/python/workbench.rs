//! Pictures, tables and heavy templates, on the real libraries.

use base64::Engine;
use serde_json::json;

use crate::support::{Reply, Server, Setup, assert_contains, skip};

/// Settings for an interpreter that has pandas, matplotlib and seaborn.
pub fn science_config() -> Option<String> {
    let interpreter = std::env::var("HEIMDALL_TEST_SCIENCE_PYTHON").ok();
    if interpreter.is_none() {
        skip("HEIMDALL_TEST_SCIENCE_PYTHON does not name a Python with pandas and seaborn");
    }
    Some(format!("python: {{ interpreter: {:?} }}\nlimits: {{ timeout: 170s }}\n", interpreter?))
}

fn server() -> Option<Server> {
    Some(Setup::new().config(science_config()?).start())
}

fn pictures(reply: &Reply) -> Vec<Vec<u8>> {
    let decode = |image: &serde_json::Value| base64::prelude::BASE64_STANDARD.decode(image["data"].as_str().unwrap());
    reply.images().into_iter().map(|image| decode(image).unwrap()).collect()
}

#[test]
fn figures_come_back_and_are_saved() {
    let Some(server) = server() else { return };
    let plot = |code: &str| server.python(&format!("import matplotlib.pyplot as plt\n{code}"));
    let reply = plot("plt.plot([1, 2]); print('text')").ok();
    let saved = reply.text.strip_prefix("text\nSaved in the workspace: ").unwrap();
    assert_eq!(pictures(&reply), [std::fs::read(server.workspace().join(saved)).unwrap()]);
    assert_eq!((&reply.images()[0]["mimeType"], &reply.structured), (&json!("image/png"), &json!(null)));

    for (code, count) in [
        ("plt.plot([1]); plt.show(); plt.plot([2]); plt.show(); plt.show()", 2),
        ("import matplotlib; matplotlib.use('Agg'); plt.plot([1]); plt.show(); plt.close()", 1),
        ("figure, axes = plt.subplots(); figure.show()", 1),
        ("figure, axes = plt.subplots(); figure", 1),
        ("plt.plot([1]); plt.savefig('own.png'); plt.close()", 0),
        ("_ = plt.figure()", 0),
        // This one imports the library itself.
        ("plt.plot([1]); plt.show(); plt.close() # MPLBACKEND", 1),
    ] {
        let reply = plot(code).ok();
        assert_eq!(pictures(&reply).len(), count, "{code}");
        assert!(!reply.text.contains("[stderr]"), "{}", reply.text);
    }
    let failed = plot("plt.plot([1]); plt.show(); 1 / 0");
    assert_eq!((failed.error().contains("ZeroDivisionError"), pictures(&failed).len()), (true, 1));

    let in_session = |code| server.call("execute_python", json!({"code": code, "session": "s"})).ok();
    assert_eq!(pictures(&in_session("import matplotlib.pyplot as plt; plt.plot([1])")).len(), 1);
    assert_eq!(pictures(&in_session("plt.get_fignums()")).len(), 0);
    assert_eq!(pictures(&server.python("import seaborn; seaborn.histplot([1, 2, 2])").ok()).len(), 1);
}

#[test]
fn pictures_are_sized_for_clients() {
    let Some(server) = server() else { return };
    let reply = server
        .python("import os\nfrom PIL import Image\nImage.frombytes('RGB', (2400, 600), os.urandom(2400 * 1800))")
        .ok();
    server.workspace_file("returned", &pictures(&reply)[0]);
    assert!(pictures(&reply)[0].len() <= 350_000);
    let sizes = "import glob\nfrom PIL import Image\nImage.open(*glob.glob('figures/*')).size, Image.open('returned').width <= 1568";
    assert_eq!(server.python(sizes).ok()["result"], "((2400, 600), True)");

    let reply = server
        .python("import matplotlib.pyplot as plt\nfor n in range(14): plt.figure(figsize=(1, 1)).text(0, 0, n)")
        .ok();
    assert_eq!(pictures(&reply).len(), 12);
    assert_contains(&reply.text, "Only 12 of 14 pictures fit this reply");
}

#[test]
fn a_dataframe_is_a_table_with_all_its_columns() {
    let Some(server) = server() else { return };
    let reply =
        server.python("import pandas as pd\npd.DataFrame({f'column_{n}': [n, n + 0.5] for n in range(25)})").ok();
    let lines: Vec<Vec<&str>> = reply.str("result").lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(lines.iter().map(Vec::len).collect::<Vec<_>>(), [25, 26, 26]);
    assert_eq!((lines[0][12], lines[2][13]), ("column_12", "12.5"));
}

#[test]
fn forks_of_a_heavy_template_behave_as_new_interpreters() {
    let Some(server) = server() else { return };
    let was_loaded = "import sys; before = 'pandas' in sys.modules\n";
    assert_eq!(server.python(&format!("{was_loaded}import pandas; before")).ok()["result"], "True");
    assert_eq!(server.python(&format!("{was_loaded}before")).ok()["result"], "False");

    let draw = "import numpy as np, pandas as pd\nassert not hasattr(pd, 'mark'); pd.mark = 1\n\
        assert (np.ones((400, 400)) @ np.ones((400, 400)))[0, 0] == 400\nnp.random.rand()";
    assert_eq!((0..6).map(|_| server.python(draw).ok().text).collect::<std::collections::HashSet<_>>().len(), 6);

    server.workspace_file("matplotlibrc", "lines.linewidth: 7");
    assert_eq!(server.python("import matplotlib; matplotlib.rcParams['lines.linewidth']").ok()["result"], "7.0");
    server.workspace_file("pandas.py", "mine = True");
    assert_eq!(server.python("import pandas; pandas.mine").ok()["result"], "True");
}
