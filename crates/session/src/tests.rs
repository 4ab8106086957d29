//! What no SQL can bring about.

use twill_types::{Error, Result, SqlState, Value};

use crate::{Client, Completion, Config, Instance, OutputColumn, Row, SUPERUSER, Session};

/// Keeps the values that it is sent, and panics at the text `panic`.
#[derive(Default)]
struct Fragile(Vec<Value>);

fn no_copy<T>() -> Result<T> {
    Err(Error::unsupported("COPY"))
}

impl Client for Fragile {
    fn row(&mut self, row: Row) -> Result<()> {
        self.0.extend(row.values().map(|(value, _)| value.clone()));
        assert!(!self.0.contains(&Value::text("panic")), "as asked");
        Ok(())
    }

    fn columns(&mut self, _: &[OutputColumn]) -> Result<()> {
        Ok(())
    }

    fn complete(&mut self, _: Completion) -> Result<()> {
        Ok(())
    }

    fn start_copy_in(&mut self, _: usize, _: bool) -> Result<()> {
        no_copy()
    }

    fn read_copy(&mut self, _: &mut Vec<u8>) -> Result<bool> {
        no_copy()
    }

    fn start_copy_out(&mut self, _: usize, _: bool) -> Result<()> {
        no_copy()
    }

    fn write_copy(&mut self, _: &[u8]) -> Result<()> {
        no_copy()
    }

    fn end_copy_out(&mut self) -> Result<()> {
        no_copy()
    }
}

#[test]
fn a_panic_ends_one_statement_and_undoes_it() {
    let folder = tempfile::tempdir().unwrap();
    let (data, storage) = (folder.path().join("data"), None);
    let instance = Instance::open(&Config {
        data,
        storage,
        shards: None,
        memory_bytes: 64 << 20,
        memory_ceiling_bytes: usize::MAX,
        max_sessions: 1,
    })
    .unwrap();
    let [first, second] = [(); 2].map(|()| Session::open(&instance, SUPERUSER, SUPERUSER, &[]).unwrap());
    let run = |session: &Session, sql: &str| {
        let mut client = Fragile::default();
        session.query(sql, &mut client).map(|()| client.0).map_err(|error| error.state)
    };
    run(&first, "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 10)").unwrap();
    for engine in ["row", "column"] {
        run(&first, &format!("SET engine = '{engine}'")).unwrap();
        for sql in ["SELECT 'panic' FROM t", "UPDATE t SET n = 0 RETURNING 'panic'"] {
            assert_eq!(run(&first, sql), Err(SqlState::INTERNAL_ERROR));
            assert_eq!(run(&second, "SELECT n FROM t FOR UPDATE NOWAIT"), Ok(vec![Value::Int(10)]));
            assert_eq!(run(&first, "SELECT n FROM t"), Ok(vec![Value::Int(10)]));
        }
    }
    drop((first, second));
    instance.shutdown().unwrap();
}
