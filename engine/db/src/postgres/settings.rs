//! What an address means once libpq's services, variables and defaults are applied.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::ChannelBinding;

use super::parameters::Parameters;
use super::passfile;
use crate::Result;
use crate::address::Address;
use crate::deadline;

const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

/// The variables that libpq sends as settings of the session.
const SESSION_VARIABLES: [(&str, &str); 3] =
    [("PGDATESTYLE", "datestyle"), ("PGTZ", "timezone"), ("PGGEQO", "geqo")];

/// The ways to log in that `require_auth` can name. The driver knows the first four.
const METHODS: [&str; 7] = ["none", "password", "md5", "scram-sha-256", "gss", "sspi", "oauth"];

/// Everything that a login needs.
#[derive(Clone)]
pub(super) struct Settings {
    pub parameters: Parameters,
    /// In the order given. There is at least one.
    pub servers: Vec<Server>,
    user: String,
    database: String,
    options: String,
    sends_password: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Server {
    /// A name, an IP address, or the folder of a socket.
    pub host: String,
    /// Where to find it, if that is known.
    pub ip: Option<IpAddr>,
    pub port: u16,
}

impl Server {
    pub fn is_socket(&self) -> bool {
        self.ip.is_none() && self.host.starts_with('/')
    }
}

impl Settings {
    /// Reads the variables and the service file, and does not use the network.
    pub fn resolve(address: &Address) -> Result<Settings> {
        let parameters = Parameters::gather(address)?;
        let servers = servers(&parameters)?;
        if parameters.get("requirepeer").is_some() && servers.iter().any(Server::is_socket) {
            return Err("requirepeer (PGREQUIREPEER) is not supported: tabdelta can't tell \
                who owns the other end of a socket"
                .into());
        }
        let user = (parameters.get("user").map(String::from))
            .or_else(|| whoami::username().ok())
            .or_else(|| std::env::var("USER").ok())
            .ok_or("the URL needs a user")?;
        Ok(Settings {
            database: parameters.get("dbname").unwrap_or(&user).into(),
            options: options(&parameters),
            sends_password: sends_password(&parameters)?,
            user,
            servers,
            parameters,
        })
    }

    /// Equal for two addresses that give the same session in the same database. It holds no secret.
    pub fn identity(&self) -> String {
        let server = |Server { host, ip, port }: &Server| match ip {
            Some(ip) => format!("{host}({ip}):{port}"),
            None => format!("{host}:{port}"),
        };
        let servers = self.servers.iter().map(server).collect::<Vec<_>>().join(",");
        // Among several servers, this decides which one is meant.
        let wanted = if self.servers.len() > 1 { self.wanted() } else { "any" };
        let Settings { user, database, options, .. } = self;
        format!("postgresql {servers:?} {wanted} {database:?} {user:?} {options:?}")
    }

    /// The kind of server that `target_session_attrs` asks for.
    pub fn wanted(&self) -> &str {
        self.parameters.get("target_session_attrs").unwrap_or("any")
    }

    pub fn timeout(&self) -> Option<Duration> {
        let given = self.parameters.number("connect_timeout");
        Some(given.map_or(deadline::LOGIN, seconds)).filter(|limit| !limit.is_zero())
    }

    /// The driver's settings for one server, but for TLS.
    pub fn config(&self, server: &Server) -> Config {
        let (parameters, mut config) = (&self.parameters, Config::new());
        let name = parameters.get("application_name");
        config.host(&server.host).port(server.port).user(&self.user).dbname(&self.database);
        config.application_name(
            name.or(parameters.get("fallback_application_name")).unwrap_or("tabdelta"),
        );
        config.channel_binding(match parameters.get("channel_binding") {
            Some("disable") => ChannelBinding::Disable,
            Some("require") => ChannelBinding::Require,
            _ => ChannelBinding::Prefer,
        });
        server.ip.map(|ip| config.hostaddr(ip));
        self.password(server).map(|password| config.password(password));
        self.timeout().map(|limit| config.connect_timeout(limit));
        (!self.options.is_empty()).then(|| config.options(&self.options));

        // Zero leaves the system's default.
        let positive = |name| parameters.number(name).filter(|&number| number > 0);
        config.keepalives(parameters.number("keepalives") != Some(0));
        let idle = parameters.number("keepalives_idle").unwrap_or(60);
        (idle > 0).then(|| config.keepalives_idle(seconds(idle)));
        positive("keepalives_interval").map(|gap| config.keepalives_interval(seconds(gap)));
        positive("keepalives_count").map(|count| config.keepalives_retries(count));
        positive("tcp_user_timeout")
            .map(|limit| config.tcp_user_timeout(Duration::from_millis(limit.into())));
        config
    }

    fn password(&self, server: &Server) -> Option<String> {
        let from_file = || {
            let is_local = SOCKET_FOLDERS.contains(&server.host.as_str());
            let host = if is_local { "localhost" } else { &server.host };
            let wanted = [host, &server.port.to_string(), &self.database, &self.user];
            passfile::look_up(&self.parameters.file("passfile", ".pgpass")?, wanted)
        };
        let password = self.parameters.get("password").map(String::from).or_else(from_file);
        password.filter(|_| self.sends_password)
    }
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}

/// Pairs up the lists `host`, `hostaddr` and `port`.
fn servers(parameters: &Parameters) -> Result<Vec<Server>> {
    let [hosts, ips, ports] = ["host", "hostaddr", "port"].map(|name| parameters.list(name));
    let count = hosts.len().max(ips.len()).max(1);
    if !hosts.is_empty() && !ips.is_empty() && hosts.len() != ips.len() {
        return Err("host and hostaddr must list as many servers as each other".into());
    }
    if ports.len() > 1 && ports.len() != count {
        return Err("port must be one number, or one for each host".into());
    }
    let server = |at: usize| {
        let port_at = if ports.len() == 1 { 0 } else { at };
        let [host, ip, port] = [hosts.get(at), ips.get(at), ports.get(port_at)]
            .map(|item| item.map(|item| item.trim()).filter(|item| !item.is_empty()));
        let port = port.map_or(Ok(5432), str::parse).map_err(|_| "the port is not a number")?;
        let has_socket = |folder: &&str| Path::new(&format!("{folder}/.s.PGSQL.{port}")).exists();
        let host = match (host, ip) {
            (Some(host), None) if host.starts_with('@') => {
                return Err("a host that is an abstract socket is not supported".into());
            }
            (Some(host), Some(ip)) if host.starts_with('/') => ip,
            (Some(host), _) | (None, Some(host)) => host,
            (None, None) => SOCKET_FOLDERS.into_iter().find(has_socket).unwrap_or("localhost"),
        };
        let ip = ip.map(str::parse).transpose().map_err(|_| "hostaddr must be an IP address")?;
        Ok(Server { host: host.into(), ip, port })
    };
    (0..count).map(server).collect()
}

/// The session's variables come last, because in libpq they override `options`.
fn options(parameters: &Parameters) -> String {
    let setting = |(variable, name): (&str, &str)| {
        let is_set = |value: &String| !value.is_empty() && !value.eq_ignore_ascii_case("default");
        let value = std::env::var(variable).ok().filter(is_set)?;
        Some(format!("-c {name}={}", value.replace('\\', r"\\").replace(' ', r"\ ")))
    };
    let given = parameters.get("options").map(String::from);
    let all = given.into_iter().chain(SESSION_VARIABLES.into_iter().filter_map(setting));
    all.collect::<Vec<_>>().join(" ")
}

/// The driver answers whichever method the server picks. So `require_auth` can be kept only by
/// withholding the password, or by channel binding, which rules out all but SCRAM.
fn sends_password(parameters: &Parameters) -> Result<bool> {
    let listed = parameters.list("require_auth");
    let forbids = listed.first().is_none_or(|method| method.starts_with('!'));
    let named: Vec<&str> = listed
        .iter()
        .map(|method| if forbids { method.strip_prefix('!') } else { Some(*method) })
        .map(|method| method.filter(|method| METHODS.contains(method)))
        .collect::<Option<_>>()
        .ok_or_else(|| {
            let methods = METHODS.join(", ");
            format!("require_auth must list some of {methods}, all with ! or all without")
        })?;
    let binds = parameters.get("channel_binding") == Some("require");
    match METHODS.map(|method| named.contains(&method) != forbids) {
        [true, true, true, true, ..] => Ok(true),
        [_, _, _, true, ..] if binds => Ok(true),
        [true, false, false, false, ..] => Ok(false),
        _ => Err("require_auth (PGREQUIREAUTH) is supported only as none, or as scram-sha-256 \
            together with channel_binding=require"
            .into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_identity_follows_the_resolved_settings_and_holds_no_secret() {
        let identity = |url| Settings::resolve(&Address::parse(url).unwrap()).unwrap().identity();
        let plain = identity("postgresql://u:secret@h:1/d#t");
        assert!(!plain.contains("secret"));
        assert_eq!(plain, identity("postgres://x/y?host=h&port=1&dbname=d&user=u&sslmode=allow"));
        for other in [
            "postgresql://u@h:1/d?dbname=e",
            "postgresql://u@h:1/d?port=2",
            "postgresql://v@h:1/d",
            "postgresql://u@h:1/d?hostaddr=127.0.0.1",
            "postgresql://u@h:1/d?options=-csearch_path%3Dx",
        ] {
            assert_ne!(plain, identity(other));
        }
    }
}
