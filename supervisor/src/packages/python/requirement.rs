//! `name`, `name[extra]` and `name>=1,<2`: the part of PEP 508 that can only mean a package of the registry.

use nom::branch::alt;
use nom::bytes::complete::{tag, take_while1};
use nom::character::complete::{char, space0};
use nom::combinator::{all_consuming, opt, recognize, verify};
use nom::multi::{separated_list0, separated_list1};
use nom::sequence::delimited;
use nom::{IResult, Parser};

use crate::lenient::excerpt;
use crate::packages::Requirement;

const LONGEST: usize = 200;
/// Clients take a name with one of these endings for a file.
const ARCHIVES: [&str; 14] =
    [".whl", ".zip", ".tar", ".gz", ".tgz", ".bz2", ".tbz", ".xz", ".txz", ".lz", ".tlz", ".lzma", ".zst", ".egg"];

pub fn parse(text: &str) -> Result<Requirement, String> {
    let is_archive = ARCHIVES.iter().any(|ending| text.to_ascii_lowercase().ends_with(ending));
    match all_consuming((name, recognize((space0, opt(extras), space0, versions)))).parse(text) {
        Ok((_, (name, rest))) if text.len() <= LONGEST && !is_archive => {
            let name = normalize(name);
            Ok(Requirement { text: name.clone() + &rest.replace([' ', '\t'], ""), name })
        }
        _ => Err(format!(
            "`{}` is not a package name with an optional version, such as `pandas` or `pandas>=2,<3`; \
             paths, URLs and flags are not accepted",
            excerpt(text)
        )),
    }
}

/// As PEP 503 compares names.
pub fn normalize(name: &str) -> String {
    name.to_ascii_lowercase().split(['-', '_', '.']).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-")
}

fn name(text: &str) -> IResult<&str, &str> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric();
    let letters = take_while1(|letter| is_plain(letter) || "-_.".contains(letter));
    verify(letters, |name: &str| name.starts_with(is_plain) && name.ends_with(is_plain)).parse(text)
}

fn comma(text: &str) -> IResult<&str, char> {
    delimited(space0, char(','), space0).parse(text)
}

fn extras(text: &str) -> IResult<&str, &str> {
    recognize((char('['), space0, separated_list1(comma, name), space0, char(']'))).parse(text)
}

fn versions(text: &str) -> IResult<&str, &str> {
    let operator = alt((tag("=="), tag("~="), tag("!="), tag("<="), tag(">="), tag("<"), tag(">")));
    let version = take_while1(|letter: char| letter.is_ascii_alphanumeric() || ".*+!-".contains(letter));
    recognize(separated_list0(comma, (operator, space0, version))).parse(text)
}
