//! The command lines of `jq` and `yq`. A flag that is not here is an error.

use std::path::PathBuf;

use clap::{Args, Parser, ValueEnum};

const VERSION: &str = concat!("(Heimdall's stand-in, on jaq) ", env!("CARGO_PKG_VERSION"));

/// Filter JSON.
#[derive(Parser)]
#[command(name = "jq", version = VERSION, args_override_self = true)]
pub struct Jq {
    #[command(flatten)]
    pub common: Common,
}

/// Filter YAML, and convert between formats, with jq's language.
#[derive(Parser)]
#[command(name = "yq", version = VERSION, args_override_self = true)]
pub struct Yq {
    #[command(flatten)]
    pub common: Common,
    /// The default follows the first file's extension, and is otherwise YAML.
    #[arg(short = 'p', long)]
    pub input_format: Option<Format>,
    #[arg(short, long, default_value = "yaml")]
    pub output_format: Format,
    /// Accepted: YAML is the default.
    #[arg(short = 'y', long, visible_short_alias = 'P', visible_alias = "prettyPrint")]
    pub yaml_output: bool,
    /// Rewrite each file. Comments are not kept.
    #[arg(short, long, visible_alias = "inplace")]
    pub in_place: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    #[value(alias = "y", alias = "yml")]
    Yaml,
    #[value(alias = "j")]
    Json,
    Toml,
}

#[derive(Args)]
pub struct Common {
    /// The filter, then the files.
    #[arg(allow_negative_numbers = true)]
    pub operands: Vec<String>,
    #[arg(short, long)]
    pub null_input: bool,
    #[arg(short = 'R', long)]
    pub raw_input: bool,
    #[arg(short, long)]
    pub slurp: bool,
    #[arg(short, long)]
    pub compact_output: bool,
    #[arg(short, long)]
    pub raw_output: bool,
    #[arg(long)]
    pub raw_output0: bool,
    #[arg(short, long)]
    pub join_output: bool,
    #[arg(short, long)]
    pub ascii_output: bool,
    #[arg(short = 'S', long)]
    pub sort_keys: bool,
    /// Accepted: output is never coloured.
    #[arg(short = 'M', long)]
    pub monochrome_output: bool,
    #[arg(long)]
    pub tab: bool,
    #[arg(short = 'I', long, default_value_t = 2, value_parser = clap::value_parser!(u8).range(0..8))]
    pub indent: u8,
    #[arg(long)]
    pub unbuffered: bool,
    #[arg(short, long)]
    pub exit_status: bool,
    #[arg(short, long)]
    pub from_file: Option<PathBuf>,
    #[arg(long, num_args = 2, value_names = ["NAME", "TEXT"], allow_hyphen_values = true)]
    pub arg: Vec<String>,
    #[arg(long, num_args = 2, value_names = ["NAME", "JSON"], allow_hyphen_values = true)]
    pub argjson: Vec<String>,
    #[arg(long, num_args = 2, value_names = ["NAME", "FILE"])]
    pub slurpfile: Vec<String>,
    #[arg(long, num_args = 2, value_names = ["NAME", "FILE"])]
    pub rawfile: Vec<String>,
    /// The operands after the filter are texts, in `$ARGS.positional`.
    #[arg(long)]
    pub args: bool,
    #[arg(long)]
    pub jsonargs: bool,
}
