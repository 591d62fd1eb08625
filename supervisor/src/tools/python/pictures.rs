//! The pictures in a job's report, which the job can forge, as images that clients accept.

use crate::jobs::Completed;
use crate::tools::Image;

/// Base64 makes this just under 1 MB, which some clients take as the limit of a reply.
const MOST_BYTES: usize = 700_000;
const MOST_IMAGES: usize = 12;
const LONGEST_PATH: usize = 64;

/// Also adds a note that says where they were saved.
pub(super) fn take(done: &mut Completed, caller_shows_images: bool) -> Vec<Image> {
    let pictures = std::mem::take(&mut done.report.pictures);
    let (count, mut room) = (pictures.len(), MOST_BYTES);
    let (mut images, mut paths) = (Vec::new(), Vec::new());
    for picture in pictures {
        paths.extend(picture.path.filter(|path| path.len() <= LONGEST_PATH));
        let mime_type = match picture.data.as_slice() {
            [0x89, b'P', b'N', b'G', ..] => "image/png",
            [0xFF, 0xD8, 0xFF, ..] => "image/jpeg",
            _ => continue,
        };
        if caller_shows_images && images.len() < MOST_IMAGES && picture.data.len() <= room {
            room -= picture.data.len();
            images.push(Image { mime_type, bytes: picture.data });
        }
    }
    match paths.as_slice() {
        [] => {}
        [first, .., last] if paths.len() > MOST_IMAGES => {
            done.notes.push(format!("{} pictures were saved, from {first} to {last}.", paths.len()));
        }
        _ => done.notes.push(format!("Saved in the workspace: {}", paths.join(", "))),
    }
    if caller_shows_images && images.len() < count {
        done.notes
            .push(format!("Only {} of {count} pictures fit this reply; read_file shows the others.", images.len()));
    }
    images
}
