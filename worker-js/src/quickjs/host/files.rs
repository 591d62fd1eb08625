//! File system calls. A failure throws an error whose `code` names the errno.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, File, FileTimes, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::Mode;
use nix::unistd::{self, AccessFlags};
use rquickjs::function::Func;
use rquickjs::{Ctx, Exception, IntoJs, Object, Result, Value};

use super::{Bytes, with_bytes};

thread_local! {
    /// Only these descriptors can be named, so a script cannot close one that Rust owns.
    static OPEN: RefCell<HashMap<i32, File>> = RefCell::default();
}

pub fn install(host: &Object<'_>) -> Result<()> {
    let files = Object::new(host.ctx().clone())?;
    macro_rules! calls {
        ($($name:ident($($argument:ident: $kind:ty),*) => $body:expr;)*) => {
            $(files.set(stringify!($name), Func::from(|$($argument: $kind),*| Syscall($body.map_err(io::Error::from))))?;)*
        };
    }
    calls! {
        open(path: String, flags: String, mode: u32) => open(&path, &flags, mode);
        close(fd: i32) => OPEN.with_borrow_mut(|open| open.remove(&fd)).map(drop).ok_or(Errno::EBADF);
        read(fd: i32, count: u32, position: Option<u64>) => with_file(fd, |file| read(file, count, position));
        readAll(fd: i32) => with_file(fd, read_all);
        write(fd: i32, bytes: Bytes<'_>, position: Option<u64>) => with_file(fd, |file| write(file, &bytes, position));
        print(fd: i32, text: String) => with_file(fd, |mut file| file.write_all(text.as_bytes()));
        truncate(fd: i32, length: u64) => with_file(fd, |file| file.set_len(length));
        fsync(fd: i32) => with_file(fd, File::sync_all);
        fstat(fd: i32) => with_file(fd, File::metadata).map(numbers);
        stat(path: String) => fs::metadata(path).map(numbers);
        lstat(path: String) => fs::symlink_metadata(path).map(numbers);
        scandir(path: String) => list(&path);
        mkdir(path: String, mode: u32) => unistd::mkdir(path.as_str(), Mode::from_bits_truncate(mode));
        rmdir(path: String) => fs::remove_dir(path);
        unlink(path: String) => fs::remove_file(path);
        rename(from: String, to: String) => fs::rename(from, to);
        link(target: String, path: String) => fs::hard_link(target, path);
        symlink(target: String, path: String) => symlink(target, path);
        readlink(path: String) => fs::read_link(path).map(text);
        realpath(path: String) => fs::canonicalize(path).map(text);
        chmod(path: String, mode: u32) => fs::set_permissions(path, Permissions::from_mode(mode));
        access(path: String, mode: i32) => unistd::access(path.as_str(), AccessFlags::from_bits_truncate(mode));
        utime(path: String, accessed: f64, modified: f64) => set_times(&path, accessed, modified);
        cwd() => std::env::current_dir().map(text);
        chdir(path: String) => std::env::set_current_dir(path);
    }
    host.set("files", files)
}

struct Syscall<T>(io::Result<T>);

impl<'js, T: IntoJs<'js>> IntoJs<'js> for Syscall<T> {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        let errno = match self.0 {
            Ok(value) => return value.into_js(ctx),
            Err(error) => error.raw_os_error().map_or(Errno::EINVAL, Errno::from_raw),
        };
        let error = Exception::from_message(ctx.clone(), &errno.desc().to_lowercase())?;
        error.set("code", format!("{errno:?}"))?;
        error.set("errno", -(errno as i32))?;
        Err(error.throw())
    }
}

struct Data(Vec<u8>);

impl<'js> IntoJs<'js> for Data {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        Bytes::new_copy(ctx.clone(), self.0).map(Bytes::into_value)
    }
}

fn open(path: &str, flags: &str, mode: u32) -> io::Result<i32> {
    let (mut chosen, access) = match flags.replace(['+', 'x', 's'], "").as_str() {
        "r" => (OFlag::empty(), OFlag::O_RDONLY),
        "w" => (OFlag::O_CREAT | OFlag::O_TRUNC, OFlag::O_WRONLY),
        "a" => (OFlag::O_CREAT | OFlag::O_APPEND, OFlag::O_WRONLY),
        _ => return Err(Errno::EINVAL.into()),
    };
    chosen |= OFlag::O_CLOEXEC | if flags.contains('+') { OFlag::O_RDWR } else { access };
    chosen.set(OFlag::O_EXCL, flags.contains('x'));
    chosen.set(OFlag::O_SYNC, flags.contains('s'));
    let file = File::from(nix::fcntl::open(path, chosen, Mode::from_bits_truncate(mode))?);
    let fd = file.as_raw_fd();
    OPEN.with_borrow_mut(|open| open.insert(fd, file));
    Ok(fd)
}

fn with_file<T>(fd: i32, call: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
    OPEN.with_borrow_mut(|open| {
        if (0..=2).contains(&fd) && !open.contains_key(&fd) {
            let (stdin, stdout, stderr) = (io::stdin(), io::stdout(), io::stderr());
            let standard = [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()][fd as usize];
            open.insert(fd, standard.try_clone_to_owned()?.into());
        }
        call(open.get(&fd).ok_or(Errno::EBADF)?)
    })
}

fn read(mut file: &File, count: u32, position: Option<u64>) -> io::Result<Data> {
    let mut bytes = vec![0; count as usize];
    let count = match position {
        Some(position) => file.read_at(&mut bytes, position)?,
        None => file.read(&mut bytes)?,
    };
    bytes.truncate(count);
    Ok(Data(bytes))
}

fn read_all(mut file: &File) -> io::Result<Data> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(Data(bytes))
}

fn write(mut file: &File, bytes: &Bytes<'_>, position: Option<u64>) -> io::Result<()> {
    with_bytes(bytes, |bytes| match position {
        Some(position) => file.write_all_at(bytes, position),
        None => file.write_all(bytes),
    })
}

fn numbers(file: fs::Metadata) -> HashMap<&'static str, f64> {
    let milliseconds = |seconds: i64, nanoseconds: i64| seconds as f64 * 1e3 + nanoseconds as f64 / 1e6;
    let born = file.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    HashMap::from([
        ("dev", file.dev() as f64),
        ("ino", file.ino() as f64),
        ("mode", file.mode().into()),
        ("nlink", file.nlink() as f64),
        ("uid", file.uid().into()),
        ("gid", file.gid().into()),
        ("rdev", file.rdev() as f64),
        ("size", file.size() as f64),
        ("blksize", file.blksize() as f64),
        ("blocks", file.blocks() as f64),
        ("atimeMs", milliseconds(file.atime(), file.atime_nsec())),
        ("mtimeMs", milliseconds(file.mtime(), file.mtime_nsec())),
        ("ctimeMs", milliseconds(file.ctime(), file.ctime_nsec())),
        ("birthtimeMs", born.as_secs_f64() * 1e3),
    ])
}

fn list(path: &str) -> io::Result<Vec<String>> {
    fs::read_dir(path)?.map(|entry| Ok(text(entry?.file_name().into()))).collect()
}

fn set_times(path: &str, accessed: f64, modified: f64) -> io::Result<()> {
    let time = |seconds| Duration::try_from_secs_f64(seconds).ok().and_then(|age| UNIX_EPOCH.checked_add(age));
    let (accessed, modified) = time(accessed).zip(time(modified)).ok_or(Errno::EINVAL)?;
    File::open(path)?.set_times(FileTimes::new().set_accessed(accessed).set_modified(modified))
}

fn text(path: PathBuf) -> String {
    path.to_string_lossy().into_owned()
}
