//! The functions that describe the database's objects. The session answers each by its name.

use twill_types::Type::{Bool, Int4, Int8, Name, NodeTree, Oid, SingleChar, Text};
use twill_types::{Reg, Result, Type, Value};

use crate::define::define;
use crate::{Context, Function, Param, Signature, TableFunction, Volatility};

const CLASS: Type = Type::Reg(Reg::Class);

macro_rules! asked_of_host {
    ($($($name:literal)|+ [$($param:expr),*] -> $returns:expr;)*) => {{
 let mut all = Vec::new();
 $(let params = vec![$(Param::Exact($param)),*];
        $(all.push(Function {
            signature: Signature { name: $name, params: params.clone(), variadic: false, returns: Some($returns) },
            volatility: Volatility::Hosted,
            strict: $name != "format_type",
            body: |arguments, context| context.host()?.describe_object($name, arguments),
        });)+)*
        all
    }};
}

pub fn functions() -> Vec<Function> {
    let mut all = asked_of_host! {
        "format_type" [Oid, Int4] -> Text;
        "pg_get_userbyid" [Oid] -> Name;
        "pg_table_is_visible" | "pg_type_is_visible" | "pg_function_is_visible" | "pg_collation_is_visible" | "pg_opclass_is_visible" [Oid] -> Bool;
        "pg_relation_is_publishable" [CLASS] -> Bool;
        "pg_relation_is_updatable" [CLASS, Bool] -> Int4;
        "pg_column_is_updatable" [CLASS, Type::Int2, Bool] -> Bool;
        "pg_get_expr" [NodeTree, Oid] -> Text;
        "pg_get_expr" [NodeTree, Oid, Bool] -> Text;
        "pg_get_viewdef" | "pg_get_indexdef" | "pg_get_constraintdef" | "pg_get_partkeydef" | "pg_get_triggerdef" | "pg_get_ruledef" [Oid] -> Text;
        "pg_get_viewdef" | "pg_get_constraintdef" | "pg_get_triggerdef" | "pg_get_ruledef" [Oid, Bool] -> Text;
        "pg_get_indexdef" [Oid, Int4, Bool] -> Text;
        "pg_get_function_result" | "pg_get_function_arguments" | "pg_get_function_identity_arguments" [Oid] -> Text;
        "pg_get_statisticsobjdef" | "pg_get_statisticsobjdef_columns" | "obj_description" [Oid] -> Text;
        "obj_description" | "shobj_description" [Oid, Name] -> Text;
        "col_description" [Oid, Int4] -> Text;
        "pg_get_serial_sequence" [Text, Text] -> Text;
        "pg_get_sequence_data" [CLASS] -> Type::record([("last_value", Int8), ("is_called", Bool)]);
        "pg_sequence_last_value" | "pg_relation_size" | "pg_table_size" | "pg_indexes_size" | "pg_total_relation_size" [CLASS] -> Int8;
        "pg_database_size" [Name] -> Int8;
        "pg_database_size" [Oid] -> Int8;
        "acldefault" [SingleChar, Oid] -> Type::ACL_ARRAY;
        "pg_blocking_pids" [Int4] -> Type::INT4_ARRAY;
        "pg_relation_size" [CLASS, Text] -> Int8;
        "pg_get_viewdef" [Text] -> Text;
        "pg_get_viewdef" [Text, Bool] -> Text;
        "pg_get_viewdef" [Oid, Int4] -> Text;
        "pg_get_functiondef" [Oid] -> Text;
        "pg_partition_root" [CLASS] -> CLASS;
        "pg_my_temp_schema" [] -> Oid;
        "pg_is_other_temp_schema" | "pg_operator_is_visible" | "pg_conversion_is_visible" | "pg_statistics_obj_is_visible" [Oid] -> Bool;
        "pg_opfamily_is_visible" | "pg_ts_config_is_visible" | "pg_ts_dict_is_visible" | "pg_ts_parser_is_visible" | "pg_ts_template_is_visible" [Oid] -> Bool;
        "pg_postmaster_start_time" | "pg_conf_load_time" [] -> Type::TIMESTAMPTZ;
        "inet_client_addr" [] -> Type::Inet;
        "inet_client_port" [] -> Int4;
        "to_regprocedure" [Text] -> Type::Reg(Reg::Procedure);
        "to_regcollation" [Text] -> Type::Reg(Reg::Collation);
        "current_schemas" [Bool] -> Type::NAME_ARRAY;
        "to_regclass" [Text] -> CLASS;
        "to_regnamespace" [Text] -> Type::Reg(Reg::Namespace);
        "to_regrole" [Text] -> Type::Reg(Reg::Role);
        "to_regproc" [Text] -> Type::Reg(Reg::Proc);
        "to_regtype" [Text] -> Type::Reg(Reg::Type);
    };
    all.extend(define! {
        "pg_encoding_to_char"(encoding: i32) -> &str = match encoding { 0 => "SQL_ASCII", 6 => "UTF8", _ => "" };
        "name_subscript"(name: &str, at: i32) -> Option<String> = usize::try_from(at).ok().filter(|at| *at < 64).map(|at| {
            name.as_bytes().get(at).map_or(String::new(), |byte| if byte.is_ascii() { char::from(*byte).into() } else { format!("\\{byte:o}") })
        });
        "pg_char_to_encoding"(name: &str) -> i32 = if twill_types::Encoding::named(name).is_ok_and(|own| own == twill_types::Encoding::UTF8) { 6 } else { -1 };
        "pg_is_in_recovery"() -> bool = false;
        "pg_tablespace_location"(_id: crate::define::Oid) -> &str = "";
    });
    all
}

pub fn table_functions() -> Vec<TableFunction> {
    type Body = fn(&[Value], Context) -> Result<Vec<Value>>;
    macro_rules! set {
        ($name:literal($param:expr) -> $returns:expr) => {
            set!($name($param) -> $returns, |arguments, context| {
                Ok(context.host()?.describe_object($name, arguments)?.as_list().items.to_vec())
            })
        };
        ($name:literal($param:expr) -> $returns:expr, $body:expr) => {
            TableFunction {
                signature: Signature {
                    name: $name,
                    params: vec![Param::Exact($param)],
                    variadic: false,
                    returns: Some($returns),
                },
                body: |arguments, context| {
                    let body: Body = $body;
                    let rows = if arguments[0].is_null() { Vec::new() } else { body(arguments, context)? };
                    Ok(Box::new(rows.into_iter().map(Ok)))
                },
            }
        };
    }
    let numbered: [(Type, Type); 4] = [
        (Type::Int2Vector, Type::Int2),
        (Type::INT2_ARRAY, Type::Int2),
        (Type::OidVector, Oid),
        (Type::OID_ARRAY, Oid),
    ];
    let expand = |(list, item)| {
        set!("_pg_expandarray"(list) -> Type::record([("x", item), ("n", Int4)]), |arguments, _| {
            Ok(arguments[0].as_list().items.iter().zip(1..).map(|(item, n)| Value::record(vec![item.clone(), Value::Int(n)])).collect())
        })
    };
    let mut all = vec![
        set!("pg_partition_ancestors"(CLASS) -> CLASS),
        set!("pg_partition_tree"(CLASS) -> Type::record([("relid", CLASS), ("parentrelid", CLASS), ("isleaf", Bool), ("level", Int4)])),
        set!("aclexplode"(Type::ACL_ARRAY) -> Type::record([("grantor", Oid), ("grantee", Oid), ("privilege_type", Text), ("is_grantable", Bool)])),
        set!("pg_options_to_table"(Type::TEXT_ARRAY) -> Type::record([("option_name", Text), ("option_value", Text)]), |arguments, _| {
            let split = |option: &Value| match option.as_str().split_once('=') {
                Some((name, value)) => Value::record(vec![Value::text(name), Value::text(value)]),
                None => Value::record(vec![option.clone(), Value::Null]),
            };
            Ok(arguments[0].as_list().items.iter().filter(|option| !option.is_null()).map(split).collect())
        }),
    ];
    all.extend(numbered.map(expand));
    let extension = Type::record([("name", Name), ("default_version", Text), ("comment", Text)]);
    all.push(TableFunction {
        signature: Signature {
            name: "pg_available_extensions",
            params: Vec::new(),
            variadic: false,
            returns: Some(extension),
        },
        body: |_, _| {
            let row = |own: &crate::Extension| {
                Ok(Value::record([own.name, own.version, own.comment].map(Value::text).into()))
            };
            Ok(Box::new(crate::EXTENSIONS.iter().map(row)))
        },
    });
    all
}
