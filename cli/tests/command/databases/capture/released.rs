//! What release 0.1.0 installed carries on, and `capture install` brings it up to date.

use super::Pair;
use crate::databases::Engine::{self, *};
use crate::support::ROOT;

/// A pair that has been loaded, with the release's installation and a position such as that stored.
fn released(engine: Engine, method: &str) -> Pair {
    let pair = Pair::loaded(engine, method, "#t");
    let name = pair.capture("status").json()["name"].as_str().unwrap().to_string();
    pair.capture("remove").json();
    let script = format!("{ROOT}/testdata/released/{}/{method}.sql", pair.source.backend.name);
    pair.source.sql(&std::fs::read_to_string(script).unwrap().replace("NAME", &name));
    let place =
        if method == "log" { r#""slot","lsn":1"# } else { r#""trigger","mark":"installed""# };
    pair.source.sql(&format!(
        r#"UPDATE tabdelta_state SET generation = '{{"format_version":1,"source":"a","target":"b","rows":20,"runs":3,"place":{{"method":{place}}}}}'"#
    ));
    pair
}

#[test]
fn triggers_and_slots_carry_on_and_are_mended() {
    for (engine, method) in
        [(Postgres, "trigger"), (Postgres, "log"), (MySql, "trigger"), (Sqlite, "trigger")]
    {
        let pair = released(engine, method);
        let change = |id: u32| pair.source.sql(&format!("UPDATE s SET v = 0 WHERE id = {id}"));
        change(1);
        assert_eq!(pair.compares_all("", "earlier release"), [0, 1, 0]);
        change(2);
        assert_eq!(pair.sync(""), ([0, 1, 0], true));
        assert_eq!(pair.capture("status").json()["warning"].is_string(), engine != Sqlite);
        change(3);
        pair.capture("install").json();
        change(4);
        assert_eq!(pair.sync("").0, [0, 2, 0]);
        change(5);
        assert_eq!(pair.sync(""), ([0, 1, 0], true));
        assert!(pair.capture("status").json()["warning"].is_null());
    }
}

#[test]
fn a_slot_whose_table_is_gone_is_listed_and_removed() {
    let Pair { source, .. } = &released(Postgres, "log");
    let name = source.sql("DROP TABLE s; SELECT pubname FROM pg_publication");
    let listed = source.succeeds(&format!("capture list {}", source.url)).stdout;
    assert!(
        listed
            .contains(&format!("its tables are gone; `tabdelta capture remove URL --name {name}`")),
        "{listed}"
    );
    source.succeeds(&format!("capture remove {} --name {name}", source.url));
    assert!(!source.succeeds(&format!("capture list {}", source.url)).stdout.contains(&name));
}
