//! Connects with the `mysql` client's parameters and TLS modes.

use std::path::PathBuf;
use std::time::Duration;

use mysql::consts::CapabilityFlags;
use mysql::{Conn, DriverError, OptsBuilder, SslOpts};

use super::explain;
use super::tunnel::Tunnel;
use crate::Result;
use crate::address::Address;
use crate::deadline;

const PARAMETERS: [&str; 5] = ["socket", "ssl-mode", "ssl-ca", "connect-timeout", "time-zone"];

/// The protocol's own limit. The driver would otherwise apply the server's `max_allowed_packet`
/// to what it receives, though the server sends rows that are larger.
const LARGEST_PACKET: usize = 1 << 30;

const KEEPALIVE: Duration = Duration::from_secs(60);

/// Everything that a login needs.
#[derive(Clone)]
pub(super) struct Settings {
    host: String,
    port: u16,
    socket: Option<String>,
    user: Option<String>,
    password: Option<String>,
    database: Option<String>,
    tls: Tls,
    timeout: Option<Duration>,
}

#[derive(Clone, PartialEq)]
enum Tls {
    Disabled,
    Preferred,
    Unverified,
    /// The system's authorities vouch for the host's name.
    System,
    /// This file's authorities alone are trusted.
    Authority {
        file: PathBuf,
        checks_host: bool,
    },
}

impl Settings {
    /// Reads the variables, and does not use the network.
    pub fn resolve(address: &Address) -> Result<Settings> {
        address.refuse_unknown_parameters(&PARAMETERS)?;
        let [socket, mode, authority, timeout, _] =
            PARAMETERS.map(|name| address.parameters.get(name).filter(|value| !value.is_empty()));
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let host = address.host.clone().or_else(|| variable("MYSQL_HOST"));
        if host.as_ref().is_some_and(|host| host.contains(',')) {
            return Err("a MySQL URL must have one host".into());
        }
        let port = match (address.port, variable("MYSQL_TCP_PORT")) {
            (None, Some(port)) => port.parse().map_err(|_| "MYSQL_TCP_PORT is not a port")?,
            (port, _) => port.unwrap_or(3306),
        };
        let timeout = timeout
            .map_or(Ok(deadline::LOGIN), |seconds| seconds.parse().map(Duration::from_secs))
            .map_err(|_| "connect-timeout must be a whole number of seconds")?;
        Ok(Settings {
            host: host.unwrap_or("localhost".into()),
            port,
            socket: socket.cloned(),
            user: address.user.clone().or_else(|| variable("USER")),
            password: address.password.clone().or_else(|| variable("MYSQL_PWD")),
            database: address.database.clone(),
            tls: Tls::choose(mode, authority, socket.is_some())?,
            timeout: Some(timeout).filter(|limit| !limit.is_zero()),
        })
    }

    /// Equal for two addresses that give the same session in the same database. It holds no secret.
    pub fn identity(&self) -> String {
        let server = self.socket.clone().unwrap_or(format!("{}:{}", self.host, self.port));
        let [database, user] = [&self.database, &self.user].map(|it| it.as_deref().unwrap_or(""));
        format!("mysql {server:?} {database:?} {user:?}")
    }

    /// Logs in, within `connect-timeout`.
    pub fn connect(&self) -> Result<Conn> {
        let settings = self.clone();
        deadline::within(self.timeout, move || settings.log_in())?
            .ok_or_else(|| deadline::too_slow(self.timeout, "connect-timeout"))?
    }

    fn log_in(&self) -> Result<Conn> {
        let options = OptsBuilder::new()
            .ip_or_hostname(Some(&self.host))
            .tcp_port(self.port)
            .socket(self.socket.as_ref())
            // Otherwise the driver moves to whatever socket a server on loopback names.
            .prefer_socket(false)
            .user(self.user.as_ref())
            .pass(self.password.as_ref())
            .db_name(self.database.as_ref())
            .tcp_connect_timeout(self.timeout)
            .tcp_keepalive_time_ms(Some(KEEPALIVE.as_millis() as u32))
            .max_allowed_packet(Some(LARGEST_PACKET))
            // An UPDATE then counts the rows that it matched, not those whose bytes changed.
            .additional_capabilities(CapabilityFlags::CLIENT_FOUND_ROWS);
        let tls = match &self.tls {
            Tls::Disabled => None,
            Tls::Preferred | Tls::Unverified => Some(
                SslOpts::default()
                    .with_danger_accept_invalid_certs(true)
                    .with_danger_skip_domain_validation(true),
            ),
            Tls::System => Some(SslOpts::default()),
            Tls::Authority { file, checks_host } => {
                let tunnel = Tunnel::open(&self.host, self.port, file, *checks_host, KEEPALIVE)?;
                return tunnel.log_in(options);
            }
        };
        match Conn::new(options.clone().ssl_opts(tls)) {
            Err(mysql::Error::DriverError(DriverError::TlsNotSupported))
                if self.tls == Tls::Preferred =>
            {
                Conn::new(options)
            }
            outcome => outcome,
        }
        .map_err(explain)
    }
}

impl Tls {
    fn choose(mode: Option<&String>, authority: Option<&String>, is_socket: bool) -> Result<Tls> {
        let default = if authority.is_some() { "VERIFY_CA" } else { "PREFERRED" };
        let mode = mode.map_or(default.into(), |mode| mode.to_uppercase().replace('-', "_"));
        Ok(match (&*mode, authority) {
            ("DISABLED", _) => Tls::Disabled,
            ("PREFERRED" | "REQUIRED", _) if is_socket => Tls::Disabled,
            ("VERIFY_CA" | "VERIFY_IDENTITY" | "VERIFY_FULL", _) if is_socket => {
                return Err("a socket has no certificate to verify".into());
            }
            ("PREFERRED", None) => Tls::Preferred,
            ("REQUIRED", None) => Tls::Unverified,
            // Any certificate from a public authority would pass.
            ("VERIFY_CA", None) => return Err("ssl-mode=VERIFY_CA needs ssl-ca".into()),
            ("VERIFY_IDENTITY" | "VERIFY_FULL", None) => Tls::System,
            ("PREFERRED" | "REQUIRED" | "VERIFY_CA", Some(file)) => {
                Tls::Authority { file: file.into(), checks_host: false }
            }
            ("VERIFY_IDENTITY" | "VERIFY_FULL", Some(file)) => {
                Tls::Authority { file: file.into(), checks_host: true }
            }
            _ => {
                return Err(
                    "ssl-mode must be DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY"
                        .into(),
                );
            }
        })
    }
}
