//! Logs in as libpq does: to the first of the servers that answers in time and is of the wanted kind.

use std::error::Error;
use std::hash::{BuildHasher, RandomState};
use std::net::ToSocketAddrs;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use tabdelta_core::BoxError;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Config, SimpleQueryMessage};

use super::client::Client;
use super::explain;
use super::settings::Server;
pub(super) use super::settings::Settings;
use super::tls::Tls;
use crate::Result;
use crate::deadline;

/// How long statements on the side may take, with their login.
const ASIDE: Duration = Duration::from_secs(5);

/// The server that each identity's open connections are on. A job's further connections must
/// join them, since another server has other snapshots and may lag behind.
static IN_USE: Mutex<Vec<(String, Weak<Server>)>> = Mutex::new(Vec::new());

/// The way to a connection's server. Keep it as long as the connection: while it lives, equal
/// settings lead to the same server.
pub(super) struct Route {
    config: Config,
    tls: Tls,
    _server: Arc<Server>,
}

impl Route {
    /// Runs statements on a connection of their own, if that can be done soon.
    pub fn try_aside(&self, sql: String) {
        let (config, tls) = (self.config.clone(), self.tls.clone());
        let _ = deadline::within(Some(ASIDE), move || log_in(config, tls, "any", &sql).is_ok());
    }
}

enum Failure {
    /// Down, silent or of the wrong kind: the next server may do.
    Unavailable(BoxError),
    /// Such as a wrong password. As in libpq, no other server is tried.
    Refused(BoxError),
}
use Failure::*;

struct Login {
    client: Client,
    tls: Tls,
    server: Server,
}

impl Settings {
    /// Logs in and runs `opening`. As in libpq, each server gets the whole of `connect_timeout`.
    pub fn connect(&self, opening: &str) -> Result<(Client, Route)> {
        let key = format!("{} {}", self.identity(), self.wanted());
        let in_use = || IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
        let find = |servers: &[(String, Weak<Server>)]| {
            servers.iter().filter(|(other, _)| *other == key).find_map(|(_, it)| it.upgrade())
        };
        loop {
            let shared = find(&in_use());
            let servers = shared.as_deref().map_or(&self.servers[..], std::slice::from_ref);
            let Login { client, tls, server } = self.search(servers, opening)?;
            let mut servers = in_use();
            let server = match find(&servers) {
                Some(shared) if *shared == server => shared,
                // Another thread has chosen otherwise meanwhile.
                Some(_) => continue,
                None => {
                    let server = Arc::new(server);
                    servers.retain(|(_, server)| server.strong_count() > 0);
                    servers.push((key.clone(), Arc::downgrade(&server)));
                    server
                }
            };
            return Ok((client, Route { config: self.config(&server), tls, _server: server }));
        }
    }

    fn search(&self, servers: &[Server], opening: &str) -> Result<Login> {
        let kinds = match self.wanted() {
            "prefer-standby" => vec!["standby", "any"],
            kind => vec![kind],
        };
        let mut reasons = Vec::new();
        for kind in kinds {
            reasons.clear();
            for server in self.in_order(servers.to_vec()) {
                match self.try_host(&server, kind, opening) {
                    Ok(login) => return Ok(login),
                    Err(Refused(why)) => return Err(why),
                    Err(Unavailable(why)) if servers.len() == 1 => reasons.push(why.to_string()),
                    Err(Unavailable(why)) => {
                        reasons.push(format!("{} port {}: {why}", server.host, server.port));
                    }
                }
            }
        }
        Err(reasons.join("; ").into())
    }

    /// Tries each of a host's IP addresses.
    fn try_host(&self, server: &Server, kind: &str, opening: &str) -> Result<Login, Failure> {
        let tls = Tls::new(&self.parameters, server).map_err(Refused)?;
        let (start, named) = (Instant::now(), server.clone());
        let found = self.within(self.timeout(), move || look_up(named))?;
        let left = self.timeout().map(|limit| limit.saturating_sub(start.elapsed()));
        let mut why = "the host has no address".into();
        for server in self.in_order(found) {
            let (config, secured) = (self.config(&server), tls.clone());
            let (kind, opening) = (kind.to_string(), opening.to_string());
            match self.within(left, move || log_in(config, secured, &kind, &opening)) {
                Ok(client) => return Ok(Login { client, tls, server }),
                Err(Unavailable(latest)) => why = latest,
                Err(refused) => return Err(refused),
            }
        }
        Err(Unavailable(why))
    }

    fn within<T: Send + 'static>(
        &self,
        limit: Option<Duration>,
        work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let late = || Unavailable(deadline::too_slow(self.timeout(), "connect_timeout").into());
        deadline::within(limit, work).map_err(Refused)?.ok_or_else(late)?
    }

    fn in_order(&self, mut servers: Vec<Server>) -> Vec<Server> {
        if self.parameters.get("load_balance_hosts") == Some("random") {
            let random = RandomState::new();
            servers.sort_by_key(|server| random.hash_one((&server.host, server.ip, server.port)));
        }
        servers
    }
}

fn look_up(server: Server) -> Result<Vec<Server>, Failure> {
    if server.ip.is_some() || server.is_socket() {
        return Ok(vec![server]);
    }
    let found = (server.host.as_str(), server.port).to_socket_addrs();
    let found = found.map_err(|cause| Unavailable(cause.into()))?;
    Ok(found.map(|found| Server { ip: Some(found.ip()), ..server.clone() }).collect())
}

fn log_in(mut config: Config, tls: Tls, kind: &str, opening: &str) -> Result<Client, Failure> {
    config.ssl_negotiation(tls.negotiation);
    let mut connect = |mode| {
        let connected = Client::connect(config.ssl_mode(mode), tls.connector.clone());
        connected.map_err(|no_runtime| Refused(no_runtime.into()))
    };
    let client = match (connect(tls.mode)?, tls.fallback) {
        (Err(error), Some(mode)) if !is_network(&error) => connect(mode)?.map_err(|_| error),
        (outcome, _) => outcome,
    };
    let mut client = client.map_err(failure)?;
    if !is_of_kind(&mut client, kind).map_err(failure)? {
        let why = format!("the server is not {kind}, which target_session_attrs asks for");
        return Err(Unavailable(why.into()));
    }
    client.run(opening).map_err(failure)?;
    Ok(client)
}

fn is_of_kind(client: &mut Client, kind: &str) -> Result<bool, tokio_postgres::Error> {
    let (question, answer) = match kind {
        "read-write" => ("SHOW transaction_read_only", "off"),
        "read-only" => ("SHOW transaction_read_only", "on"),
        "primary" => ("SELECT pg_catalog.pg_is_in_recovery()", "f"),
        "standby" => ("SELECT pg_catalog.pg_is_in_recovery()", "t"),
        _ => return Ok(true),
    };
    Ok(client.run(question)?.iter().any(
        |message| matches!(message, SimpleQueryMessage::Row(row) if row.get(0) == Some(answer)),
    ))
}

fn is_network(error: &tokio_postgres::Error) -> bool {
    error.source().is_some_and(|cause| cause.is::<std::io::Error>())
}

fn failure(error: tokio_postgres::Error) -> Failure {
    let is_starting = error.code() == Some(&SqlState::CANNOT_CONNECT_NOW);
    match is_network(&error) || error.is_closed() || is_starting {
        true => Unavailable(explain(error)),
        false => Refused(explain(error)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::address::Address;

    #[test]
    fn the_timeout_covers_the_opening_statements() {
        let url = std::env::var("TABDELTA_TEST_PG").expect("scripts/test starts the servers");
        let address = Address::parse(&format!("{url}?connect_timeout=1")).unwrap();
        let outcome = Settings::resolve(&address).unwrap().connect("SELECT pg_sleep(5)");
        assert!(outcome.err().unwrap().to_string().contains("timed out after 1 s"));
    }
}
