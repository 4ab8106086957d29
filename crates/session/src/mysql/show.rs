//! DESCRIBE and SHOW, as queries on `information_schema`.

use twill_catalog::Object;
use twill_planner::{no_database, unknown_database};
use twill_syntax::ast::{Name, ObjectName, SchemaSubject, SessionFilter};
use twill_syntax::mysql_text::string_literal;
use twill_types::{Result, Type, Value, error};

use super::definition::quoted;
use super::information_schema::is_visible;
use crate::session::State;
use crate::{Client, Completion};

impl State {
    /// With the name of its database.
    fn shown_relation(&self, name: &ObjectName) -> Result<(Object, String)> {
        self.with_binder(|binder| {
            let (namespace, object) = (binder.namespace, binder.namespace.relation(name)?);
            if !is_visible(namespace.around(name)?.actor(), object) {
                return Err(error!(INSUFFICIENT_PRIVILEGE, "permission denied for table {}", name.name));
            }
            let database = namespace.catalog.get(namespace.around(name)?.database).map_or("", Object::name);
            Ok((object.clone(), database.to_owned()))
        })
    }

    fn shown_database(&self, named: Option<&Name>) -> Result<String> {
        let named = named.map(|name| name.text.clone());
        let name = named.or_else(|| self.mysql.database.borrow().clone()).ok_or_else(no_database)?;
        self.schema().catalog.find(Object::DATABASES, &name).ok_or_else(|| unknown_database(&name))?;
        Ok(name)
    }

    pub(super) fn show_schema(
        &self,
        subject: &SchemaSubject,
        filter: Option<&SessionFilter>,
        client: &mut dyn Client,
    ) -> Result<Completion> {
        let literal = |text: &str| string_literal(text, self.dialect());
        let of_table = |view: &str, name: &ObjectName| {
            let (database, table) = (literal(&self.shown_relation(name)?.1), literal(&name.name));
            Ok::<_, twill_types::Error>(format!(
                "{view} WHERE table_schema = {database} AND table_name = {table}"
            ))
        };
        // The columns, where they come from, their order, and the one that LIKE tests.
        let (columns, source, order, tested): (String, String, _, _) = match subject {
            SchemaSubject::Definition(name) => return self.show_definition(name, client),
            SchemaSubject::Databases => ("schema_name AS `Database`".into(), "schemata WHERE TRUE".into(), "1", "schema_name"),
            SchemaSubject::Collations => (
                "collation_name AS `Collation`, character_set_name AS `Charset`, id AS `Id`, is_default AS `Default`, \
                 is_compiled AS `Compiled`, sortlen AS `Sortlen`, pad_attribute AS `Pad_attribute`".into(),
                "collations WHERE TRUE".into(),
                "1",
                "collation_name",
            ),
            SchemaSubject::Tables { database, is_full } => {
                let database = self.shown_database(database.as_ref())?;
                let pattern = if let Some(SessionFilter::Like(pattern)) = filter { format!(" ({pattern})") } else { String::new() };
                let (title, more) = (quoted(&format!("Tables_in_{database}{pattern}")), if *is_full { ", table_type AS `Table_type`" } else { "" });
                (format!("table_name AS {title}{more}"), format!("tables WHERE table_schema = {}", literal(&database)), "1", "table_name")
            }
            SchemaSubject::Status(database) => (
                "table_name AS `Name`, engine AS `Engine`, version AS `Version`, row_format AS `Row_format`, table_rows AS `Rows`, \
                 avg_row_length AS `Avg_row_length`, data_length AS `Data_length`, NULL AS `Max_data_length`, \
                 index_length AS `Index_length`, NULL AS `Data_free`, auto_increment AS `Auto_increment`, create_time AS `Create_time`, \
                 update_time AS `Update_time`, NULL AS `Check_time`, table_collation AS `Collation`, NULL AS `Checksum`, \
                 create_options AS `Create_options`, table_comment AS `Comment`".into(),
                format!("tables WHERE table_schema = {}", literal(&self.shown_database(database.as_ref())?)),
                "1",
                "table_name",
            ),
            SchemaSubject::Columns { table, is_full } => {
                let [collation, more] = match is_full {
                    true => [" collation_name AS `Collation`,", ", privileges AS `Privileges`, column_comment AS `Comment`"],
                    false => ["", ""],
                };
                let columns = format!(
                    "column_name AS `Field`, column_type AS `Type`,{collation} is_nullable AS `Null`, column_key AS `Key`, \
                     column_default AS `Default`, extra AS `Extra`{more}"
                );
                (columns, of_table("columns", table)?, "ordinal_position", "column_name COLLATE utf8mb4_general_ci")
            }
            SchemaSubject::Indexes(table) => (
                "table_name AS `Table`, non_unique AS `Non_unique`, index_name AS `Key_name`, seq_in_index AS `Seq_in_index`, \
                 column_name AS `Column_name`, collation AS `Collation`, cardinality AS `Cardinality`, sub_part AS `Sub_part`, \
                 packed AS `Packed`, nullable AS `Null`, index_type AS `Index_type`, comment AS `Comment`, \
                 index_comment AS `Index_comment`, is_visible AS `Visible`, expression AS `Expression`".into(),
                of_table("statistics", table)?,
                "index_name <> 'PRIMARY', non_unique, index_name, seq_in_index",
                "index_name",
            ),
        };
        let like = if let Some(SessionFilter::Like(pattern)) = filter {
            format!(" AND {tested} LIKE {}", literal(pattern))
        } else {
            String::new()
        };
        let query = format!("SELECT {columns} FROM information_schema.{source}{like} ORDER BY {order}");
        match filter {
            Some(SessionFilter::Where(condition)) => {
                self.run_text(&format!("SELECT * FROM ({query}) AS listed WHERE {condition}"), client)
            }
            _ => self.run_text(&query, client),
        }
    }

    fn show_definition(&self, name: &ObjectName, client: &mut dyn Client) -> Result<Completion> {
        let (titles, texts): (&[&str], _) = match self.shown_relation(name)?.0 {
            Object::Table(table) => {
                (&["Table", "Create Table"], vec![table.name.clone(), self.table_definition(&table)?])
            }
            Object::View(view) if view.query.dialect.is_mysql() => {
                let columns: Vec<_> = view.columns.iter().map(|(name, _)| quoted(name)).collect();
                let text = format!(
                    "CREATE VIEW {} ({}) AS {}",
                    quoted(&view.name),
                    columns.join(","),
                    view.query.text
                );
                let titles = &["View", "Create View", "character_set_client", "collation_connection"];
                (titles, vec![view.name.clone(), text, "utf8mb4".into(), "utf8mb4_0900_ai_ci".into()])
            }
            _ => {
                return Err(twill_types::Error::unsupported(
                    "SHOW CREATE for a partition, a sequence or a PostgreSQL view",
                ));
            }
        };
        let columns: Vec<_> = titles.iter().map(|title| (*title, Type::Text)).collect();
        self.show_rows(&columns, vec![texts.into_iter().map(Value::text).collect()], client)
    }
}
