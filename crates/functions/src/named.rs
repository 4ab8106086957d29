//! The names and defaults of parameters, for the functions that have them in PostgreSQL.

/// Names that share a list of parameters, and that list. A function may have several.
const PARAMETERS: &[(&str, &str)] = &[
    ("array_sort", "array descending nulls_first"),
    ("json_array_element json_array_element_text", "from_json element_index"),
    ("json_array_elements json_array_elements_text json_each json_each_text", "from_json"),
    ("json_object_field json_object_field_text", "from_json field_name"),
    ("json_populate_record json_populate_recordset", "base from_json"),
    ("json_strip_nulls jsonb_strip_nulls", "target strip_in_arrays=false"),
    ("jsonb_array_element jsonb_array_element_text", "from_json element_index"),
    ("jsonb_array_elements jsonb_array_elements_text jsonb_each jsonb_each_text", "from_json"),
    ("jsonb_insert", "jsonb_in path replacement insert_after=false"),
    ("jsonb_object_field jsonb_object_field_text", "from_json field_name"),
    ("jsonb_path_exists jsonb_path_match jsonb_path_exists_tz jsonb_path_match_tz", PATH_QUERY),
    ("jsonb_path_query jsonb_path_query_array jsonb_path_query_first", PATH_QUERY),
    ("jsonb_path_query_tz jsonb_path_query_array_tz jsonb_path_query_first_tz", PATH_QUERY),
    ("jsonb_set", "jsonb_in path replacement create_if_missing=true"),
    ("jsonb_set_lax", "jsonb_in path replacement create_if_missing=true null_value_treatment=use_json_null"),
    ("make_date", "year month day"),
    ("make_interval", "years=0 months=0 weeks=0 days=0 hours=0 mins=0 secs=0"),
    ("make_time", "hour min sec"),
    ("make_timestamp make_timestamptz", "year month mday hour min sec timezone"),
    ("parse_ident", "str strict=true"),
    ("pg_terminate_backend", "pid timeout"),
    ("random", "min max"),
    ("random_normal", "mean=0 stddev=1"),
    ("regexp_count", "string pattern start flags"),
    ("regexp_instr", "string pattern start N endoption flags subexpr"),
    ("regexp_like regexp_match regexp_matches", "string pattern flags"),
    ("regexp_replace", "string pattern replacement flags"),
    ("regexp_replace", "string pattern replacement start N flags"),
    ("regexp_split_to_array regexp_split_to_table", "string pattern flags"),
    ("regexp_substr", "string pattern start N flags subexpr"),
    ("string_agg", "value delimiter"),
    ("uuidv7", "shift"),
];

const PATH_QUERY: &str = "target path vars={} silent=false";

pub struct NamedParameter {
    pub name: &'static str,
    /// As the text of an untyped literal.
    pub default: Option<&'static str>,
}

/// An overload may take just the start of a list.
pub fn parameter_lists(function: &str) -> impl Iterator<Item = Vec<NamedParameter>> {
    let parameter = |text: &'static str| match text.split_once('=') {
        Some((name, default)) => NamedParameter { name, default: Some(default) },
        None => NamedParameter { name: text, default: None },
    };
    let own = PARAMETERS.iter().filter(move |(names, _)| names.split(' ').any(|name| name == function));
    own.map(move |(_, list)| list.split(' ').map(parameter).collect())
}
