//! The packages that an import may install by itself.

const NAMES: &str = "
    @faker-js/faker @js-temporal/polyfill acorn adm-zip ajv ajv-formats arquero axios bcryptjs big.js bignumber.js chalk
    change-case cheerio chroma-js cli-table3 commander cron-parser crypto-js csv csv-parse csv-stringify d3 d3-array d3-dsv
    d3-scale d3-shape date-fns date-fns-tz dayjs decimal.js deepmerge diff docx dompurify dotenv ejs es-toolkit escape-html
    eventemitter3 exceljs express fast-check fast-deep-equal fast-glob fast-xml-parser fflate fs-extra fuse.js glob graphql
    gray-matter handlebars he highlight.js hono htmlparser2 iconv-lite immer immutable ini is-number jimp jmespath joi jose
    js-yaml jsdom json5 jsonata jsonpath-plus jsonwebtoken jszip ky linkedom lodash lodash-es lru-cache luxon mammoth
    markdown-it marked mathjs mime mime-types minimatch minimist moment moment-timezone ms mustache nanoid node-fetch
    node-html-parser numeral p-limit p-map p-queue p-retry pako papaparse pdf-lib pdfkit picocolors pluralize pngjs preact
    prettier qrcode qs ramda react react-dom remeda rxjs sanitize-html seedrandom semver sharp simple-statistics slugify
    smol-toml superjson tar toml turndown typescript ulid underscore undici uuid valibot validator ws xlsx xml2js yaml yargs
    yup zod";

pub fn names() -> impl Iterator<Item = &'static str> {
    NAMES.split_whitespace()
}
