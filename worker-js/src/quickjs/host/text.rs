//! Text to bytes and back.

use encoding_rs::{DecoderResult, Encoding};
use rquickjs::function::{Func, MutFn};
use rquickjs::{Ctx, Function, Object, Result};

use super::{Bytes, with_bytes};

pub fn install(host: &Object<'_>) -> Result<()> {
    host.set("toUtf8", Func::from(to_utf8))?;
    host.set("fromUtf8", Func::from(from_utf8))?;
    host.set("encodingName", Func::from(encoding_name))?;
    host.set("decoder", Func::from(decoder))
}

fn to_utf8(ctx: Ctx<'_>, text: String) -> Result<Bytes<'_>> {
    Bytes::new_copy(ctx, text)
}

fn from_utf8<'js>(ctx: Ctx<'js>, bytes: Bytes<'js>) -> Result<rquickjs::String<'js>> {
    // Making a string allocates, but runs no JavaScript.
    with_bytes(&bytes, |bytes| rquickjs::String::from_str(ctx, &String::from_utf8_lossy(bytes)))
}

fn encoding_name(label: String) -> Option<String> {
    Encoding::for_label_no_replacement(label.as_bytes()).map(|encoding| encoding.name().to_ascii_lowercase())
}

/// A function that decodes one stream, chunk by chunk. It returns nothing for malformed input if that is `fatal`.
fn decoder(ctx: Ctx<'_>, label: String, fatal: bool, keep_bom: bool) -> Result<Function<'_>> {
    let encoding = Encoding::for_label(label.as_bytes()).unwrap_or(encoding_rs::UTF_8);
    let start = move || match keep_bom {
        true => encoding.new_decoder_without_bom_handling(),
        false => encoding.new_decoder_with_bom_removal(),
    };
    let mut decoder = start();
    let decode = move |bytes: Bytes<'_>, last: bool| {
        let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len())?);
        let valid = with_bytes(&bytes, |bytes| match fatal {
            true => decoder.decode_to_string_without_replacement(bytes, &mut text, last).0 == DecoderResult::InputEmpty,
            false => decoder.decode_to_string(bytes, &mut text, last).1 == bytes.len(),
        });
        if last || !valid {
            decoder = start();
        }
        valid.then_some(text)
    };
    Function::new(ctx, MutFn::new(decode))
}
