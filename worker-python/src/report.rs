//! Reads the records that `_heimdall/report.py` writes: a tag, a little-endian length and that many bytes.

use heimdall_proto::{Picture, Report};

/// Keeps every record up to the first that is cut short.
pub fn parse(mut written: &[u8]) -> Report {
    let mut report = Report::default();
    while let Some((tag, payload, rest)) = split_record(written) {
        match tag {
            b'r' => report.result = Some(text(payload)),
            b'e' => report.error = Some(text(payload)),
            b'm' => report.missing.push(text(payload)),
            b'p' => report.pictures.extend(picture(payload)),
            _ => {}
        }
        written = rest;
    }
    report
}

fn split_record(bytes: &[u8]) -> Option<(u8, &[u8], &[u8])> {
    let (&tag, rest) = bytes.split_first()?;
    let (length, rest) = rest.split_first_chunk()?;
    let (payload, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    Some((tag, payload, rest))
}

fn picture(payload: &[u8]) -> Option<Picture> {
    let mut parts = payload.splitn(2, |&byte| byte == 0);
    let path = Some(text(parts.next()?)).filter(|path| !path.is_empty());
    Some(Picture { path, data: parts.next()?.to_vec() })
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_record_leaves_the_earlier_ones() {
        let report = parse(b"r\x02\0\0\x0042e\xff\xff\xff\xffboom");
        assert_eq!(report, Report { result: Some("42".into()), ..Report::default() });
    }
}
