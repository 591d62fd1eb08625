//! `name` or `name@version`, where the version is a number, a range or a tag.

use nom::bytes::complete::take_while1;
use nom::character::complete::char;
use nom::combinator::{all_consuming, opt, recognize, verify};
use nom::sequence::preceded;
use nom::{IResult, Parser};

use crate::lenient::excerpt;
use crate::packages::Requirement;

/// The registry's own limit on a name.
const LONGEST: usize = 214;
/// Clients take a word that ends so for a file.
const ARCHIVES: [&str; 3] = [".tgz", ".tar", ".tar.gz"];

pub fn parse(text: &str) -> Result<Requirement, String> {
    let name = recognize((opt((char('@'), word, char('/'))), word));
    let is_archive = |part: &str| ARCHIVES.iter().any(|ending| part.to_ascii_lowercase().ends_with(ending));
    match all_consuming((name, opt(preceded(char('@'), version)))).parse(text) {
        Ok((_, (name, _))) if text.len() <= LONGEST && !is_archive(name) && !is_archive(text) => {
            Ok(Requirement { name: name.to_owned(), text: text.to_owned() })
        }
        _ => Err(format!(
            "{:?} is not a package name with an optional version, such as lodash or @scope/name@^2; \
             paths, URLs and flags are not accepted",
            excerpt(text)
        )),
    }
}

fn word(input: &str) -> IResult<&str, &str> {
    let characters = take_while1(|c: char| c.is_ascii_alphanumeric() || "-._".contains(c));
    verify(characters, |word: &str| word.starts_with(|c: char| c.is_ascii_alphanumeric())).parse(input)
}

fn version(input: &str) -> IResult<&str, &str> {
    let characters = take_while1(|c: char| c.is_ascii_alphanumeric() || "-.+^~<>=*| ".contains(c));
    verify(characters, |version: &str| version != "~" && !version.starts_with(['.', '-', ' '])).parse(input)
}
