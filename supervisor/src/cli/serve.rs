//! `heimdall serve`, which is also what `heimdall` does with no command.

use std::io::{self, IsTerminal};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use tokio::net::TcpSocket;

use super::Global;
use crate::control::Desk;
use crate::tools::Registry;
use crate::{http, mcp};

const GREETING: &str = "\
Heimdall is waiting for an MCP client on stdin. Press Ctrl-C to stop it.
  Connect a client:  heimdall client-config claude-desktop   (or claude-code, cursor, vscode, codex, opencode)
  Run a job now:     heimdall run bash 'echo hello'
  Check this host:   heimdall doctor";

#[derive(Default, clap::Args)]
pub struct Args {
    /// Serve Streamable HTTP at /mcp. HOST:PORT, HOST or PORT; by default 127.0.0.1 and `server.port`.
    #[arg(long, value_name = "ADDRESS", num_args = 0..=1, default_missing_value = "")]
    http: Option<String>,
    /// Serve without TLS beyond loopback, as behind a proxy that ends TLS. Tokens then cross that network in the clear.
    #[arg(long, requires = "http")]
    allow_plain_http: bool,
}

impl Args {
    pub fn is_http(&self) -> bool {
        self.http.is_some()
    }
}

pub async fn run(global: &Global, args: Args) -> Result<ExitCode> {
    match &args.http {
        Some(address) => on_http(global, address, args.allow_plain_http).await,
        None => on_stdio(global).await,
    }
}

async fn on_http(global: &Global, address: &str, allow_plain: bool) -> Result<ExitCode> {
    let config = global.load()?;
    let address = socket_address(address, config.server.port)
        .with_context(|| format!("`{address}` is not an address; write it like 127.0.0.1:3000 or [::]:443"))?;
    ensure!(
        allow_plain || config.http.tls.is_some() || address.ip().to_canonical().is_loopback(),
        "{address} is not loopback, so tokens would cross the network in the clear. Set `http.tls` (`certificate` and \
         `key`), or behind a proxy that ends TLS, pass --allow-plain-http"
    );
    let server = http::Server::open(config, global.tenant.as_deref()).await?;
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(1024)
    };
    server.serve(listen().with_context(|| format!("cannot listen on {address}"))?).await?;
    Ok(ExitCode::SUCCESS)
}

fn socket_address(text: &str, port: u16) -> Option<SocketAddr> {
    let text = text.strip_prefix(':').filter(|rest| !rest.contains(':')).unwrap_or(text);
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(([127, 0, 0, 1], if text.is_empty() { port } else { text.parse().ok()? }).into());
    }
    if let Ok(address) = text.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>() {
        return Some((address, port).into());
    }
    let found = if text.contains(':') { text.to_socket_addrs() } else { (text, port).to_socket_addrs() };
    found.ok()?.min_by_key(SocketAddr::is_ipv6)
}

async fn on_stdio(global: &Global) -> Result<ExitCode> {
    let registry = Registry::new(global.tenant()?)?;
    if io::stdin().is_terminal() {
        eprintln!("{GREETING}");
    }
    registry.tenant.warm_up();
    let _desk = Desk::open(&registry.tenant).await;
    mcp::serve_stdio(registry).await?;
    Ok(ExitCode::SUCCESS)
}
