//! Opens a connection: TLS, authentication and the session's settings.

use std::time::Duration;

use fallible_iterator::FallibleIterator;
use heimdall_proto::sql::{DATABASE, Login, TlsMode};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256};
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::tls;
use super::wire::{Wire, server_error};
use crate::drivers::{DriverError, Result, gateway};

/// The guard reads statements on these terms. Poolers keep both for each client.
const REQUIRED: [(&str, &str); 2] = [("client_encoding", "UTF8"), ("standard_conforming_strings", "on")];
const DEFAULTS: [(&str, &str); 3] = [("TimeZone", "UTC"), ("DateStyle", "ISO"), ("application_name", "heimdall")];

pub async fn connect(login: &Login) -> Result<Wire> {
    let first = start(login, login.tls >= TlsMode::Prefer).await;
    match (first, login.tls) {
        (Err(DriverError::Server { .. }), TlsMode::Allow) => start(login, true).await,
        (Err(error @ DriverError::Lost(_)), _) => Err(error),
        // A server may refuse a client with TLS and take it without. A wrong password is not worth a second try.
        (Err(error), TlsMode::Prefer) if !matches!(&error, DriverError::Server { code, .. } if code == "28P01") => {
            start(login, false).await.map_err(|_| error)
        }
        (first, _) => first,
    }
}

/// Asks the server, over a second connection, to stop what `wire` is running, until it has stopped. One request is not
/// enough: the server ignores one that arrives between two messages of a pipeline.
pub async fn cancel(login: &Login, wire: &mut Wire) -> Result<()> {
    let mut patience = Duration::from_millis(50);
    loop {
        let mut side = open(login, wire.end_point.is_some()).await?;
        frontend::cancel_request(wire.cancel_key.0, wire.cancel_key.1, &mut side.queued);
        side.flush().await?;
        // The server acts, then hangs up. PgBouncer drops a request whose sender leaves before that.
        let _ = side.receive().await;
        let drain = async {
            while !matches!(wire.receive().await?, Message::ReadyForQuery(_)) {}
            Ok(())
        };
        match tokio::time::timeout(patience, drain).await {
            Ok(stopped) => return stopped,
            Err(_) => patience *= 2,
        }
    }
}

async fn open(login: &Login, with_tls: bool) -> Result<Wire> {
    let mut socket = UnixStream::connect(gateway(DATABASE)).await?;
    if with_tls {
        let mut request = bytes::BytesMut::new();
        frontend::ssl_request(&mut request);
        socket.write_all(&request).await?;
        if socket.read_u8().await? == b'S' {
            let stream = tls::handshake(login, socket).await?;
            let end_point = tls::end_point(&stream);
            return Ok(Wire::new(stream, end_point));
        }
        if login.tls >= TlsMode::Require {
            return Err(DriverError::Unreachable("the server does not offer TLS, which sslmode requires".into()));
        }
    }
    Ok(Wire::new(socket, None))
}

async fn start(login: &Login, with_tls: bool) -> Result<Wire> {
    let mut wire = open(login, with_tls).await?;
    let own = login.variables.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let identity = [("user", login.user.as_str()), ("database", login.database.as_str())];
    // The last setting of a name wins.
    frontend::startup_message(identity.into_iter().chain(DEFAULTS).chain(own).chain(REQUIRED), &mut wire.queued)?;
    authenticate(&mut wire, login).await?;
    loop {
        match wire.receive().await? {
            Message::BackendKeyData(key) => wire.cancel_key = (key.process_id(), key.secret_key()),
            Message::ErrorResponse(error) => return Err(server_error(&error)),
            Message::ReadyForQuery(_) => return Ok(wire),
            _ => {}
        }
    }
}

/// Ends the connection if the server reports another value for a setting that the guard relies on.
pub fn check_setting(name: &str, value: &str) -> Result<()> {
    match REQUIRED.iter().find(|(required, _)| *required == name) {
        Some((_, wanted)) if *wanted != value => Err(DriverError::Lost(format!("{name} is {value}, not {wanted}"))),
        _ => Ok(()),
    }
}

async fn authenticate(wire: &mut Wire, login: &Login) -> Result<()> {
    let unusable = |reason: &str| DriverError::Unreachable(reason.to_owned());
    let (user, password) = (login.user.as_bytes(), login.password.as_bytes());
    let binds = login.option("channel_binding") == Some("require");
    // The exchange in progress, and whether the server has proved that it knows the password too.
    let (mut scram, mut proved) = (None::<ScramSha256>, false);
    loop {
        wire.flush().await?;
        match (wire.receive().await?, &mut scram) {
            (Message::ErrorResponse(error), _) => return Err(server_error(&error)),
            (Message::AuthenticationSasl(offer), None) => {
                let (mechanism, binding) = match wire.end_point.clone().filter(|_| binds) {
                    Some(hash) => (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash)),
                    None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
                };
                if !offer.mechanisms().any(|name| Ok(name == mechanism))? || (binds && wire.end_point.is_none()) {
                    return Err(unusable("the server offers no SCRAM mechanism that fits the DSN"));
                }
                let exchange = scram.insert(ScramSha256::new(password, binding));
                frontend::sasl_initial_response(mechanism, exchange.message(), &mut wire.queued)?;
            }
            (Message::AuthenticationSaslContinue(step), Some(exchange)) => {
                exchange.update(step.data())?;
                frontend::sasl_response(exchange.message(), &mut wire.queued)?;
            }
            (Message::AuthenticationSaslFinal(step), Some(exchange)) => {
                exchange.finish(step.data())?;
                proved = true;
            }
            (Message::AuthenticationOk, Some(_)) if proved => return Ok(()),
            _ if binds => return Err(unusable("channel_binding=require, but the server did not use it")),
            (Message::AuthenticationOk, None) => return Ok(()),
            (Message::AuthenticationCleartextPassword, None) => frontend::password_message(password, &mut wire.queued)?,
            (Message::AuthenticationMd5Password(challenge), None) => {
                frontend::password_message(md5_hash(user, password, challenge.salt()).as_bytes(), &mut wire.queued)?;
            }
            _ => return Err(unusable("the server asks for a kind of login other than a password or a certificate")),
        }
    }
}
