//! Keeps the head and the tail of a job's output in bounded memory, and the whole of it in a file.

use std::collections::VecDeque;

use heimdall_proto::{Report, Stream};

use super::Sink;
use super::spill::{Spill, Spills};

/// What a NUL or a byte that is not UTF-8 takes up in a reply.
const REPLACEMENT_BYTES: usize = char::REPLACEMENT_CHARACTER.len_utf8();

pub struct Capture {
    limit: usize,
    spills: Spills,
    stdout: Kept,
    stderr: Kept,
}

/// Text that fits the limit in total. Where some was cut, a line in its place says how much, and where it is.
pub struct Captured {
    pub stdout: String,
    pub stderr: String,
    pub report: Report,
}

struct Kept {
    label: &'static str,
    head: Vec<u8>,
    /// The last bytes, once there are more than the head holds.
    tail: VecDeque<u8>,
    bytes: u64,
    lines: u64,
    spill: Option<std::io::Result<Spill>>,
}

impl Capture {
    pub fn new(limit: usize, spills: Spills) -> Self {
        Self { limit, spills, stdout: Kept::new("stdout"), stderr: Kept::new("stderr") }
    }

    /// The streams and the report's texts share the limit: short ones stay whole, and long ones split what is left.
    pub fn finish(self, mut report: Report) -> Captured {
        let Self { limit, spills, stdout, stderr } = self;
        let whole = |label, text: &Option<String>| {
            let mut kept = Kept::new(label);
            kept.push(text.as_deref().unwrap_or_default().as_bytes(), limit, &spills);
            kept
        };
        let mut parts = [stdout, stderr, whole("result", &report.result), whole("error", &report.error)];
        let (needs, mut order) = (parts.each_ref().map(Kept::need), [0, 1, 2, 3]);
        order.sort_by_key(|index| needs[*index]);
        let (mut texts, mut left): ([String; 4], _) = (Default::default(), limit);
        for (done, index) in order.into_iter().enumerate() {
            let share = needs[index].min(left / (order.len() - done));
            left -= share;
            texts[index] =
                if share == needs[index] { text(&parts[index].head) } else { parts[index].cut(share, &spills) };
        }
        if parts.iter().any(|part| part.spill.is_some()) {
            spills.drop_oldest();
        }
        let [stdout, stderr, result, error] = texts;
        (report.result, report.error) = (report.result.and(Some(result)), report.error.and(Some(error)));
        Captured { stdout, stderr, report }
    }
}

impl Sink for Capture {
    fn write(&mut self, stream: Stream, bytes: &[u8]) {
        let kept = match stream {
            Stream::Stdout => &mut self.stdout,
            Stream::Stderr => &mut self.stderr,
        };
        kept.push(bytes, self.limit, &self.spills);
    }
}

impl Kept {
    fn new(label: &'static str) -> Self {
        Self { label, head: Vec::new(), tail: VecDeque::new(), bytes: 0, lines: 0, spill: None }
    }

    fn push(&mut self, bytes: &[u8], limit: usize, spills: &Spills) {
        self.bytes += bytes.len() as u64;
        self.lines += memchr::memchr_iter(b'\n', bytes).count() as u64;
        let (fitting, rest) = bytes.split_at(bytes.len().min(limit - self.head.len()));
        self.head.extend(fitting);
        if !rest.is_empty() {
            if let Ok(spill) = self.overflow(spills) {
                spill.write(rest);
            }
            self.tail.extend(&rest[rest.len().saturating_sub(limit)..]);
            self.tail.drain(..self.tail.len().saturating_sub(limit));
        }
    }

    /// Starts the file and the tail with what the head holds.
    fn overflow(&mut self, spills: &Spills) -> &mut std::io::Result<Spill> {
        self.spill.get_or_insert_with(|| {
            self.tail.extend(&self.head);
            let mut spill = spills.create(self.label)?;
            spill.write(&self.head);
            Ok(spill)
        })
    }

    /// How long it would be as text.
    fn need(&self) -> usize {
        if self.spill.is_some() { usize::MAX } else { pieces(&self.head).map(|(_, cost)| cost).sum() }
    }

    fn cut(&mut self, share: usize, spills: &Spills) -> String {
        let (bytes, label) = (self.bytes, self.label);
        let place = match self.overflow(spills) {
            Ok(spill) if spill.kept == bytes => format!("all of it is in {}", spill.inside.display()),
            Ok(spill) => format!("the first {} bytes are in {}", spill.kept, spill.inside.display()),
            Err(error) => format!("the rest could not be saved: {error}"),
        };
        let lines = self.lines + u64::from(self.tail.back().is_some_and(|last| *last != b'\n'));
        let notice = |omitted: u64| {
            format!(
                "\n[{omitted} bytes omitted (limits.output); {label} has {bytes} bytes in {lines} lines; {place}]\n"
            )
        };
        // The notice comes out of the share, unless that would leave next to nothing.
        let half = (share.saturating_sub(notice(bytes).len()) / 2).max(share / 4);
        let tail = self.tail.make_contiguous();
        let head_length = length_within(half, pieces(&self.head));
        let tail_length = length_within(half, pieces(tail).collect::<Vec<_>>().into_iter().rev());
        let omitted = bytes.saturating_sub((head_length + tail_length) as u64);
        text(&self.head[..head_length]) + &notice(omitted) + &text(&tail[tail.len() - tail_length..])
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Each character or invalid sequence: its length in the output, and its length as text.
fn pieces(bytes: &[u8]) -> impl Iterator<Item = (usize, usize)> {
    bytes.utf8_chunks().flat_map(|chunk| {
        let valid =
            chunk.valid().chars().map(|c| (c.len_utf8(), if c == '\0' { REPLACEMENT_BYTES } else { c.len_utf8() }));
        valid.chain((!chunk.invalid().is_empty()).then_some((chunk.invalid().len(), REPLACEMENT_BYTES)))
    })
}

fn length_within(mut budget: usize, pieces: impl Iterator<Item = (usize, usize)>) -> usize {
    let fits = |(length, cost)| {
        budget = budget.checked_sub(cost)?;
        Some(length)
    };
    pieces.map_while(fits).sum()
}
