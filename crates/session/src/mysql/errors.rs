//! An error as a MySQL client sees it: a number, the SQLSTATE that goes with that, and one message.

use twill_types::{Error, SqlState};

/// Clients keep no more of a message.
const MAX_MESSAGE_BYTES: usize = 511;

pub struct Failure {
    pub number: u16,
    pub state: &'static str,
    pub message: String,
}

impl Failure {
    #[cold]
    pub fn of(error: &Error) -> Self {
        let number = error.number.unwrap_or_else(|| number_of(error));
        let mut message = duplicate_entry(error).unwrap_or_else(|| {
            let notes = [&error.detail, &error.hint].into_iter().flatten().map(String::as_str);
            match notes.collect::<Vec<_>>().join(" ") {
                notes if notes.is_empty() => error.message.clone(),
                notes => format!("{}. {notes}", error.message),
            }
        });
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self { number, state: state_of(number), message }
    }
}

/// Applications take the key's name from this message, so it has MySQL's form.
fn duplicate_entry(error: &Error) -> Option<String> {
    let detail = error.detail.as_deref().filter(|_| error.state == SqlState::UNIQUE_VIOLATION)?;
    let entry = detail.split_once(")=(")?.1.rsplit_once(')')?.0.replace(", ", "-");
    let (table, key) = (error.table.as_deref()?, error.constraint.as_deref()?);
    let key = if key.strip_prefix(table) == Some("_pkey") { "PRIMARY" } else { key };
    Some(format!("Duplicate entry '{entry}' for key '{table}.{key}'"))
}

fn number_of(error: &Error) -> u16 {
    use SqlState as S;
    match error.state {
        S::FEATURE_NOT_SUPPORTED => 1235,
        S::SYNTAX_ERROR | S::UNDEFINED_PARAMETER | S::INVALID_NAME => 1064,
        S::UNIQUE_VIOLATION | S::EXCLUSION_VIOLATION => 1062,
        S::NOT_NULL_VIOLATION | S::NULL_NOT_ALLOWED => 1048,
        S::FOREIGN_KEY_VIOLATION | S::RESTRICT_VIOLATION => 1451,
        S::CHECK_VIOLATION => 3819,
        S::WITH_CHECK_OPTION_VIOLATION => 1369,
        S::CARDINALITY_VIOLATION => 1242,
        S::STRING_TOO_LONG => 1406,
        S::NUMERIC_OUT_OF_RANGE if error.column.is_some() => 1264,
        S::NUMERIC_OUT_OF_RANGE => 1690,
        S::INVALID_DATETIME_FORMAT => 1292,
        S::DATETIME_OVERFLOW | S::INTERVAL_OVERFLOW => 1441,
        S::DIVISION_BY_ZERO => 1365,
        S::INVALID_TEXT | S::INVALID_ENCODING | S::UNTRANSLATABLE_CHARACTER => 1366,
        S::INVALID_REGULAR_EXPRESSION => 3688,
        S::INVALID_PARAMETER_VALUE | S::INVALID_LIMIT | S::INVALID_OFFSET | S::INVALID_NTILE_ARGUMENT => 1210,
        S::INVALID_NTH_VALUE_ARGUMENT | S::INVALID_ESCAPE_CHARACTER | S::INVALID_ESCAPE_SEQUENCE => 1210,
        S::SEQUENCE_EXHAUSTED => 1467,
        S::UNDEFINED_TABLE => 1146,
        S::UNDEFINED_COLUMN | S::INVALID_COLUMN_REFERENCE => 1054,
        S::UNDEFINED_FUNCTION | S::INVALID_SAVEPOINT => 1305,
        S::UNDEFINED_DATABASE | S::UNDEFINED_SCHEMA => 1049,
        S::UNDEFINED_OBJECT => 1091,
        S::DUPLICATE_TABLE => 1050,
        S::DUPLICATE_COLUMN => 1060,
        S::DUPLICATE_OBJECT => 1061,
        S::DUPLICATE_DATABASE => 1007,
        S::DUPLICATE_ALIAS | S::AMBIGUOUS_ALIAS => 1066,
        S::AMBIGUOUS_COLUMN => 1052,
        S::GROUPING_ERROR => 1055,
        S::WINDOWING_ERROR => 3593,
        S::INVALID_RECURSION => 3573,
        S::WRONG_OBJECT_TYPE => 1347,
        S::INVALID_FOREIGN_KEY => 1215,
        S::GENERATED_ALWAYS => 3105,
        S::DEPENDENT_OBJECTS => 3730,
        S::COLLATION_MISMATCH | S::INDETERMINATE_COLLATION => 1267,
        S::INSUFFICIENT_PRIVILEGE => 1142,
        S::INVALID_GRANT_OPERATION => 1144,
        S::INVALID_AUTHORIZATION | S::INVALID_PASSWORD => 1045,
        S::SERIALIZATION_FAILURE | S::DEADLOCK_DETECTED => 1213,
        S::LOCK_NOT_AVAILABLE if error.message.contains("timeout") => 1205,
        S::LOCK_NOT_AVAILABLE => 3572,
        S::QUERY_CANCELED if error.message.contains("timeout") => 3024,
        S::QUERY_CANCELED => 1317,
        S::READ_ONLY_TRANSACTION => 1792,
        S::ACTIVE_TRANSACTION => 1179,
        S::INVALID_STATEMENT_NAME => 1243,
        S::INVALID_CURSOR_NAME => 1421,
        S::STATEMENT_TOO_COMPLEX => 1436,
        S::TOO_MANY_COLUMNS => 1117,
        S::TOO_MANY_CONNECTIONS => 1040,
        S::OUT_OF_MEMORY => 1041,
        S::DISK_FULL => 1021,
        S::PROTOCOL_VIOLATION => 1835,
        S::ADMIN_SHUTDOWN => 1053,
        S::IDLE_SESSION_TIMEOUT | S::IDLE_IN_TRANSACTION_TIMEOUT => 4031,
        S::INTERNAL_ERROR | S::DATA_CORRUPTED => 1815,
        _ => 1105,
    }
}

fn state_of(number: u16) -> &'static str {
    match number {
        1022 | 1048 | 1052 | 1062 | 1169 | 1216 | 1217 | 1451 | 1452 | 1586 | 1761 | 1762 | 1859 => "23000",
        1044 | 1049 | 1055..=1057 | 1059 | 1061 | 1063..=1075 | 1083 | 1084 | 1090 | 1091 | 1101..=1104 => {
            "42000"
        }
        1106 | 1107 | 1110 | 1112 | 1113 | 1115 | 1118 | 1120 | 1121 | 1131..=1133 | 1139..=1145 => "42000",
        1147..=1149 | 1162..=1164 | 1166 | 1167 | 1170..=1173 | 1176..=1178 | 1203 | 1211 | 1226 | 1227 => {
            "42000"
        }
        1230..=1232 | 1234 | 1235 | 1239 | 1248 | 1250 | 1252 | 1253 | 1280 | 1281 | 1286 | 1304 | 1305 => {
            "42000"
        }
        1327 | 1370 | 1410 | 1425..=1427 | 1439 | 1453 | 1458 | 1461 | 1463 | 1582..=1584 | 1630 | 1701 => {
            "42000"
        }
        3057 | 3131 | 3143 | 3148 | 3149 | 3152..=3155 | 3165 | 3948 | 4163 => "42000",
        1050 => "42S01",
        1051 | 1109 | 1146 => "42S02",
        1060 => "42S21",
        1054 | 1247 => "42S22",
        1058 | 1136 => "21S01",
        1222 | 1241 | 1242 => "21000",
        1406 => "22001",
        1264 | 1416 | 1690 => "22003",
        1138 | 1263 => "22004",
        1292 | 1367 => "22007",
        1441 => "22008",
        1365 => "22012",
        3140 | 3141 | 3144 | 3146 | 3157 | 3158 => "22032",
        1249 | 1261 | 1262 | 1265 => "01000",
        1329 => "02000",
        1040 | 1251 => "08004",
        1042 | 1043 | 1047 | 1053 | 1152..=1161 => "08S01",
        1179 => "25000",
        1568 => "25001",
        1792 => "25006",
        1045 => "28000",
        1046 => "3D000",
        1213 => "40001",
        1317 => "70100",
        1845 | 1846 => "0A000",
        _ => "HY000",
    }
}
