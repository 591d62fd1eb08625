//! Runs one job in a spare: feeds it its request, relays its output, and leaves none of its processes alive.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use heimdall_proto::{Channel, Ending, FrameError, FromWorker, Limit, Stream, ToWorker};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::Pid;
use rustix::process::{WaitOptions, wait};

use super::Lane;
use super::spare::Spare;
use crate::limits::tree;

const CHUNK_BYTES: usize = 64 << 10;
const MOST_REPORT_BYTES: usize = 48 << 20;
/// Output is held back this long at most, so that a short job costs the supervisor one wake-up.
const HOLD_OUTPUT: Duration = Duration::from_millis(20);
/// A shell does not wait for `>(tee log)`. So what the job leaves behind may finish while it is busy, for this long.
const LINGER: Duration = Duration::from_secs(1);

pub(super) struct Running<'a> {
    lane: &'a Lane,
    channel: &'a mut Channel,
    chunk: &'a mut [u8],
    leader: Pid,
    request: Option<(PipeWriter, &'a [u8])>,
    outputs: [Option<PipeReader>; 3],
    report: Vec<u8>,
    ending: Option<Ending>,
    flush_at: Option<Instant>,
    in_session: bool,
    /// In a session, the request's pipe once it has been written.
    kept_request: Option<PipeWriter>,
}

pub(super) fn new_chunk() -> Vec<u8> {
    vec![0; CHUNK_BYTES]
}

impl<'a> Running<'a> {
    pub fn new(lane: &'a Lane, channel: &'a mut Channel, chunk: &'a mut [u8], spare: Spare, request: &'a [u8]) -> Self {
        let (leader, request, outputs) = (spare.id, Some((spare.request, request)), spare.outputs.map(Some));
        Self {
            lane,
            channel,
            chunk,
            leader,
            request,
            outputs,
            report: Vec::new(),
            ending: None,
            flush_at: None,
            in_session: false,
            kept_request: None,
        }
    }

    /// Returns how the job ended, and its report.
    pub fn run(mut self, timeout: Option<Duration>, disk_full: bool) -> Result<(Ending, Vec<u8>), FrameError> {
        self.lane.watchdog.watch(self.leader, timeout);
        self.begin(disk_full);
        self.finish()
    }

    /// As [`Self::run`] for one call of a session, which is already watched. Also returns the spare, if it lives on.
    pub fn call(
        lane: &'a Lane,
        channel: &'a mut Channel,
        chunk: &'a mut [u8],
        spare: Spare,
        request: &'a [u8],
        disk_full: bool,
    ) -> Result<(Ending, Vec<u8>, Option<Spare>), FrameError> {
        let mut call = Self { in_session: true, ..Self::new(lane, channel, chunk, spare, request) };
        call.begin(disk_full);
        let mut status = None;
        while call.ending.is_none() && status.is_none() {
            call.turn(None)?;
            status = super::session::take_status(&mut call.report).map(Ending::Exited);
        }
        if let Some(status) = status {
            call.drain()?;
            if call.ending.is_none()
                && call.outputs.iter().all(Option::is_some)
                && let Some(request) = call.kept_request.take()
                && let Some(ending) = lane.watchdog.end_call(status)
                && let [Some(stdout), Some(stderr), Some(report)] = std::mem::take(&mut call.outputs)
            {
                let spare = Spare { id: call.leader, request, outputs: [stdout, stderr, report] };
                return Ok((ending, call.report, Some(spare)));
            }
            tree::kill_once(|child| child != lane.forker.template);
            call.ending = Some(status);
        }
        call.finish().map(|(ending, report)| (ending, report, None))
    }

    fn begin(&mut self, disk_full: bool) {
        if disk_full {
            self.lane.watchdog.forbid_writes();
        }
        self.feed();
    }

    fn finish(mut self) -> Result<(Ending, Vec<u8>), FrameError> {
        let watchdog = &self.lane.watchdog;
        let ending = loop {
            match self.ending {
                Some(ending) => break ending,
                None => self.turn(None)?,
            }
        };
        watchdog.leader_ended();
        let leftovers = self.linger()?;
        let verdict = watchdog.release();
        if leftovers {
            tree::kill_all(|child| child != self.lane.forker.template);
        }
        self.drain()?;
        Ok((verdict.unwrap_or(ending), self.report))
    }

    fn drain(&mut self) -> Result<(), FrameError> {
        for index in 0..self.outputs.len() {
            // Bounded, in case a template has kept a pipe and goes on writing.
            for _ in 0..64 {
                if !self.relay(index)? {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Waits while processes that outlived the first are busy. Returns whether any is left.
    fn linger(&mut self) -> Result<bool, FrameError> {
        let (until, mut idle_looks) = (Instant::now() + LINGER, 0);
        loop {
            let left = self.lane.watchdog.processes();
            if let Some(limit) = self.lane.watchdog.too_many(&left) {
                self.lane.watchdog.stop(Ending::Exceeded(limit));
            }
            // Twice, since work may pass from one process to another during a look.
            idle_looks = if left.iter().any(tree::Process::is_busy) { 0 } else { idle_looks + 1 };
            if left.is_empty() || idle_looks == 2 || Instant::now() >= until || self.lane.watchdog.has_verdict() {
                return Ok(!left.is_empty());
            }
            self.turn(Some(Duration::from_millis(1)))?;
        }
    }

    /// Waits for something to happen, and deals with it.
    fn turn(&mut self, patience: Option<Duration>) -> Result<(), FrameError> {
        while let Some(frame) = self.channel.buffered()? {
            match frame {
                ToWorker::Stop(limit) => self.lane.watchdog.stop(limit.map_or(Ending::Stopped, Ending::Exceeded)),
                ToWorker::DiskFull => self.lane.watchdog.forbid_writes(),
                ToWorker::HoldStill => self.lane.watchdog.hold_still(),
                _ => return Err(super::out_of_turn()),
            }
        }
        let until_flush = self.flush_at.map(|at| at.saturating_duration_since(Instant::now()));
        let patience = [patience, until_flush, self.lane.watchdog.enforce_deadline()].into_iter().flatten().min();
        let [frames, signals, request, outputs @ ..] = self.wait(patience)?;
        if frames {
            self.channel.fill()?;
        }
        if request {
            self.feed();
        }
        for index in (0..outputs.len()).filter(|index| outputs[*index]) {
            self.relay(index)?;
        }
        if signals {
            self.lane.take_signals()?;
            self.reap();
        }
        if self.ending.is_none() && self.flush_at.take_if(|at| Instant::now() >= *at).is_some() {
            self.channel.flush()?;
        }
        Ok(())
    }

    /// Which of the channel, the signals, the request and the three outputs are ready.
    fn wait(&self, patience: Option<Duration>) -> io::Result<[bool; 6]> {
        let [stdout, stderr, report] =
            self.outputs.each_ref().map(|pipe| Some((pipe.as_ref()?.as_fd(), PollFlags::POLLIN)));
        let request = self.request.as_ref().map(|(pipe, _)| (pipe.as_fd(), PollFlags::POLLOUT));
        let always = |fd| Some((fd, PollFlags::POLLIN));
        let sources =
            [always(self.channel.as_fd()), always(self.lane.signals.as_fd()), request, stdout, stderr, report];
        let mut polled: Vec<PollFd> = sources.iter().flatten().map(|(fd, events)| PollFd::new(*fd, *events)).collect();
        let milliseconds =
            patience.map(|patience| u16::try_from(patience.as_micros().div_ceil(1000)).unwrap_or(u16::MAX));
        match poll(&mut polled, PollTimeout::from(milliseconds)) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
        let mut ready = polled.iter().map(|polled| polled.any() != Some(false));
        Ok(sources.map(|source| source.is_some() && ready.next() == Some(true)))
    }

    fn feed(&mut self) {
        let Some((pipe, rest)) = &mut self.request else { return };
        match pipe.write(rest) {
            Ok(count) if count < rest.len() => *rest = &rest[count..],
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            _ => self.kept_request = self.request.take().map(|(pipe, _)| pipe).filter(|_| self.in_session),
        }
    }

    /// Reads from one output once. Returns whether there may be more.
    fn relay(&mut self, index: usize) -> Result<bool, FrameError> {
        let bytes = match self.outputs[index].as_mut().map(|pipe| pipe.read(self.chunk)) {
            Some(Ok(count @ 1..)) => &self.chunk[..count],
            Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => return Ok(false),
            _ => {
                self.outputs[index] = None;
                return Ok(false);
            }
        };
        match [Stream::Stdout, Stream::Stderr].get(index) {
            Some(stream) => {
                self.channel.queue(&FromWorker::Output(*stream, bytes.to_vec()))?;
                self.flush_at.get_or_insert_with(|| Instant::now() + HOLD_OUTPUT);
                if self.channel.queued_bytes() >= CHUNK_BYTES {
                    self.channel.flush()?;
                }
            }
            None => {
                self.report.extend(bytes);
                // The very end stays, since in a session it says that the call is over.
                if let Some(excess @ 1..) = self.report.len().checked_sub(MOST_REPORT_BYTES) {
                    self.report.drain(MOST_REPORT_BYTES - CHUNK_BYTES..MOST_REPORT_BYTES - CHUNK_BYTES + excess);
                }
            }
        }
        Ok(true)
    }

    /// Reaps the leader, and orphans, which would otherwise stay as zombies.
    fn reap(&mut self) {
        while let Ok(Some((child, status))) = wait(WaitOptions::NOHANG) {
            if child.as_raw_nonzero().get() == self.leader.as_raw() && self.ending.is_none() {
                self.ending = Some(match status.terminating_signal() {
                    Some(libc::SIGXFSZ) => Ending::Exceeded(Limit::FileSize),
                    Some(signal) => Ending::Signalled(signal),
                    None => Ending::Exited(status.exit_status().unwrap_or(1)),
                });
            }
        }
    }
}
