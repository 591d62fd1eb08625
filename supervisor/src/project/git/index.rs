//! The names in git's index, which are the files that it tracks. A job can have written these bytes.

/// The times, device, inode, mode, owner, group and size that begin an entry.
const STAT_BYTES: usize = 40;
const EXTENDED: u16 = 0x4000;

/// Stops at the first entry that makes no sense.
pub fn each_name(index: &[u8], id_bytes: usize, mut each: impl FnMut(&[u8])) -> Option<()> {
    let (version, rest) = index.strip_prefix(b"DIRC")?.split_first_chunk()?;
    let (count, mut rest) = rest.split_first_chunk()?;
    let mut name = Vec::new();
    for _ in 0..u32::from_be_bytes(*count) {
        let entry = rest;
        let (flags, after) = entry.get(STAT_BYTES + id_bytes..)?.split_first_chunk()?;
        rest = if u16::from_be_bytes(*flags) & EXTENDED == 0 { after } else { after.get(2..)? };
        // Version 4 gives how much to drop from the end of the name before, and has no padding.
        let is_packed = u32::from_be_bytes(*version) == 4;
        name.truncate(if is_packed { name.len().checked_sub(number(&mut rest)?)? } else { 0 });
        let length = memchr::memchr(0, rest).filter(|length| name.len() + length <= libc::PATH_MAX as usize)?;
        name.extend(&rest[..length]);
        each(&name);
        let used = entry.len() - rest.len() + length + 1;
        rest = entry.get(if is_packed { used } else { used.next_multiple_of(8) }..)?;
    }
    Some(())
}

fn number(bytes: &mut &[u8]) -> Option<usize> {
    let mut value: usize = 0;
    loop {
        let byte = *bytes.split_off_first()?;
        value |= usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}
