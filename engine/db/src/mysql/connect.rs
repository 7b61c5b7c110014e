//! Connects with the `mysql` client's parameters and TLS modes.

use std::path::PathBuf;
use std::time::Duration;

use mysql::consts::CapabilityFlags;
use mysql::{Conn, DriverError, OptsBuilder, SslOpts};

use super::explain;
use crate::address::Address;
use crate::error::Result;

const PARAMETERS: [&str; 3] = ["socket", "ssl-mode", "ssl-ca"];

pub(super) fn connect(address: &Address) -> Result<Conn> {
    address.refuse_unknown_parameters(&PARAMETERS)?;
    let [socket, mode, root] = PARAMETERS.map(|name| address.parameters.get(name));
    let variable = |name| std::env::var(name).ok();
    let options = OptsBuilder::new()
        .ip_or_hostname(Some(
            address.host.clone().or_else(|| variable("MYSQL_HOST")).unwrap_or("localhost".into()),
        ))
        .tcp_port(address.port.or_else(|| variable("MYSQL_TCP_PORT")?.parse().ok()).unwrap_or(3306))
        .socket(socket)
        // Otherwise the driver moves to whatever socket a server on loopback names.
        .prefer_socket(false)
        .user(address.user.clone().or_else(|| variable("USER")))
        .pass(address.password.clone().or_else(|| variable("MYSQL_PWD")))
        .db_name(address.database.as_ref())
        .tcp_connect_timeout(Some(Duration::from_secs(30)))
        .tcp_keepalive_time_ms(Some(60_000))
        // An UPDATE then counts the rows that it matched, not those whose bytes changed.
        .additional_capabilities(CapabilityFlags::CLIENT_FOUND_ROWS);
    let mode = mode.map_or(if root.is_some() { "VERIFY_CA" } else { "PREFERRED" }.into(), |mode| {
        mode.to_uppercase().replace('-', "_")
    });
    let (checks_chain, checks_host) = match &*mode {
        "DISABLED" => return Conn::new(options).map_err(explain),
        "PREFERRED" | "REQUIRED" if socket.is_some() => return Conn::new(options).map_err(explain),
        "VERIFY_CA" | "VERIFY_IDENTITY" | "VERIFY_FULL" if socket.is_some() => {
            return Err("a socket has no certificate to verify".into());
        }
        "PREFERRED" | "REQUIRED" => (false, false),
        // Any certificate from a public authority would pass.
        "VERIFY_CA" if root.is_none() => return Err("ssl-mode=VERIFY_CA needs ssl-ca".into()),
        "VERIFY_CA" => (true, false),
        "VERIFY_IDENTITY" | "VERIFY_FULL" => (true, true),
        _ => {
            return Err(
                "ssl-mode must be DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY"
                    .into(),
            );
        }
    };
    let tls = SslOpts::default()
        .with_root_cert_path(root.map(PathBuf::from))
        .with_danger_accept_invalid_certs(!checks_chain)
        .with_danger_skip_domain_validation(!checks_host);
    match Conn::new(options.clone().ssl_opts(tls)) {
        Err(mysql::Error::DriverError(DriverError::TlsNotSupported)) if mode == "PREFERRED" => {
            Conn::new(options)
        }
        outcome => outcome,
    }
    .map_err(explain)
}
