//! The one error type, from the disk up to the wire.

use std::fmt;

use crate::Type;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A five-character SQLSTATE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SqlState(pub &'static str);

macro_rules! states {
    ($($name:ident = $code:literal,)*) => {
        impl SqlState {
            $(pub const $name: Self = Self($code);)*
        }
    };
}

states! {
    SUCCESS = "00000",
    WARNING = "01000",
    CONNECTION_FAILURE = "08006",
    PROTOCOL_VIOLATION = "08P01",
    FEATURE_NOT_SUPPORTED = "0A000",
    INVALID_GRANT_OPERATION = "0LP01",
    CARDINALITY_VIOLATION = "21000",
    DATA_EXCEPTION = "22000",
    STRING_TOO_LONG = "22001",
    NUMERIC_OUT_OF_RANGE = "22003",
    NULL_NOT_ALLOWED = "22004",
    INVALID_DATETIME_FORMAT = "22007",
    DATETIME_OVERFLOW = "22008",
    INVALID_TIME_ZONE_DISPLACEMENT = "22009",
    INVALID_USE_OF_ESCAPE = "2200C",
SEQUENCE_EXHAUSTED = "2200H",
    ARRAY_SUBSCRIPT_ERROR = "2202E",
    SUBSTRING_ERROR = "22011",
    DIVISION_BY_ZERO = "22012",
    INVALID_FRAME_OFFSET = "22013",
    INVALID_NTILE_ARGUMENT = "22014",
    INTERVAL_OVERFLOW = "22015",
    INVALID_NTH_VALUE_ARGUMENT = "22016",
    INVALID_ESCAPE_CHARACTER = "22019",
    INVALID_REGULAR_EXPRESSION = "2201B",
    INVALID_LOGARITHM_ARGUMENT = "2201E",
    INVALID_POWER_ARGUMENT = "2201F",
    INVALID_WIDTH_BUCKET_ARGUMENT = "2201G",
    INVALID_LIMIT = "2201W",
    INVALID_OFFSET = "2201X",
    INVALID_ENCODING = "22021",
    INVALID_PARAMETER_VALUE = "22023",
    INVALID_ESCAPE_SEQUENCE = "22025",
    LENGTH_MISMATCH = "22026",
    DUPLICATE_JSON_KEY = "22030",
    INVALID_JSON_DATETIME = "22031",
    INVALID_JSON_SUBSCRIPT = "22033",
    MORE_THAN_ONE_JSON_ITEM = "22034",
    NO_JSON_ITEM = "22035",
    NON_NUMERIC_JSON_ITEM = "22036",
    SINGLETON_JSON_ITEM_REQUIRED = "22038",
    JSON_ARRAY_NOT_FOUND = "22039",
    JSON_MEMBER_NOT_FOUND = "2203A",
    JSON_NUMBER_NOT_FOUND = "2203B",
    JSON_OBJECT_NOT_FOUND = "2203C",
    JSON_SCALAR_REQUIRED = "2203F",
    INVALID_TEXT = "22P02",
    INVALID_BINARY = "22P03",
    BAD_COPY_FORMAT = "22P04",
    UNTRANSLATABLE_CHARACTER = "22P05",
    RESTRICT_VIOLATION = "23001",
    NOT_NULL_VIOLATION = "23502",
    FOREIGN_KEY_VIOLATION = "23503",
    UNIQUE_VIOLATION = "23505",
    CHECK_VIOLATION = "23514",
    EXCLUSION_VIOLATION = "23P01",
    INVALID_CURSOR_STATE = "24000",
    ACTIVE_TRANSACTION = "25001",
    READ_ONLY_TRANSACTION = "25006",
    NO_ACTIVE_TRANSACTION = "25P01",
    IN_FAILED_TRANSACTION = "25P02",
    IDLE_IN_TRANSACTION_TIMEOUT = "25P03",
TRANSACTION_TIMEOUT = "25P04",
    INVALID_STATEMENT_NAME = "26000",
    INVALID_AUTHORIZATION = "28000",
    INVALID_PASSWORD = "28P01",
    DEPENDENT_OBJECTS = "2BP01",
    INVALID_CURSOR_NAME = "34000",
    INVALID_SAVEPOINT = "3B001",
    UNDEFINED_DATABASE = "3D000",
    UNDEFINED_SCHEMA = "3F000",
    SERIALIZATION_FAILURE = "40001",
    DEADLOCK_DETECTED = "40P01",
    INSUFFICIENT_PRIVILEGE = "42501",
    SYNTAX_ERROR = "42601",
    INVALID_NAME = "42602",
    INVALID_COLUMN_DEFINITION = "42611",
    DUPLICATE_COLUMN = "42701",
    AMBIGUOUS_COLUMN = "42702",
    UNDEFINED_COLUMN = "42703",
    UNDEFINED_OBJECT = "42704",
    DUPLICATE_OBJECT = "42710",
    DUPLICATE_ALIAS = "42712",
    AMBIGUOUS_FUNCTION = "42725",
    GROUPING_ERROR = "42803",
    DATATYPE_MISMATCH = "42804",
    WRONG_OBJECT_TYPE = "42809",
    INVALID_FOREIGN_KEY = "42830",
    CANNOT_COERCE = "42846",
    UNDEFINED_FUNCTION = "42883",
    GENERATED_ALWAYS = "428C9",
    RESERVED_NAME = "42939",
    UNDEFINED_TABLE = "42P01",
    UNDEFINED_PARAMETER = "42P02",
    DUPLICATE_CURSOR = "42P03",
    DUPLICATE_DATABASE = "42P04",
    DUPLICATE_STATEMENT = "42P05",
    DUPLICATE_SCHEMA = "42P06",
    INVALID_SCHEMA_DEFINITION = "42P15",
    DUPLICATE_TABLE = "42P07",
    AMBIGUOUS_PARAMETER = "42P08",
    AMBIGUOUS_ALIAS = "42P09",
    INVALID_COLUMN_REFERENCE = "42P10",
    INVALID_CURSOR_DEFINITION = "42P11",
    INVALID_TABLE_DEFINITION = "42P16",
    INVALID_OBJECT_DEFINITION = "42P17",
    EXTERNAL_ROUTINE_INVOCATION = "39000",
    INDETERMINATE_DATATYPE = "42P18",
    COLLATION_MISMATCH = "42P21",
    INDETERMINATE_COLLATION = "42P22",
    INVALID_RECURSION = "42P19",
    WINDOWING_ERROR = "42P20",
    WITH_CHECK_OPTION_VIOLATION = "44000",
    DISK_FULL = "53100",
    OUT_OF_MEMORY = "53200",
    TOO_MANY_CONNECTIONS = "53300",
    PROGRAM_LIMIT_EXCEEDED = "54000",
    STATEMENT_TOO_COMPLEX = "54001",
    TOO_MANY_COLUMNS = "54011",
    TOO_MANY_ARGUMENTS = "54023",
    OBJECT_NOT_READY = "55000",
    OBJECT_IN_USE = "55006",
    CANNOT_CHANGE_SETTING = "55P02",
    LOCK_NOT_AVAILABLE = "55P03",
    QUERY_CANCELED = "57014",
    ADMIN_SHUTDOWN = "57P01",
    IDLE_SESSION_TIMEOUT = "57P05",
    IO_ERROR = "58030",
    INTERNAL_ERROR = "XX000",
    DATA_CORRUPTED = "XX001",
}

/// Boxed, so that `Result<T>` costs the hot path one word.
#[derive(Clone, Debug)]
pub struct Error(Box<ErrorFields>);

#[derive(Clone, Debug)]
pub struct ErrorFields {
    pub state: SqlState,
    pub message: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
    /// What was going on, such as the line of a COPY.
    pub context: Option<String>,
    /// A byte offset into the statement's text.
    pub position: Option<usize>,
    pub table: Option<String>,
    pub column: Option<String>,
    pub constraint: Option<String>,
    /// The function of PostgreSQL that raises it, where clients act on that.
    pub routine: Option<String>,
    /// MySQL's number for it, where the state does not settle that.
    pub number: Option<u16>,
}

macro_rules! text_setters {
    ($($field:ident),*) => {
        $(#[must_use]
        pub fn $field(mut self, text: impl Into<String>) -> Self {
            self.0.$field = Some(text.into());
            self
        })*
    };
}

impl Error {
    #[must_use]
    pub fn number(mut self, number: u16) -> Self {
        self.0.number = Some(number);
        self
    }

    #[cold]
    pub fn new(state: SqlState, message: impl Into<String>) -> Self {
        Self(Box::new(ErrorFields {
            state,
            message: message.into(),
            detail: None,
            hint: None,
            context: None,
            position: None,
            table: None,
            column: None,
            constraint: None,
            routine: None,
            number: None,
        }))
    }

    pub fn unsupported(feature: impl fmt::Display) -> Self {
        Self::new(SqlState::FEATURE_NOT_SUPPORTED, format!("{feature} is not supported"))
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(SqlState::INTERNAL_ERROR, message)
    }

    /// A computed value that its type cannot hold.
    #[cold]
    pub fn out_of_range(ty: Type) -> Self {
        let (state, message) = match ty {
            Type::Float4 | Type::Float8 => (SqlState::NUMERIC_OUT_OF_RANGE, "value out of range: overflow"),
            Type::Numeric(_) => (SqlState::NUMERIC_OUT_OF_RANGE, "value overflows numeric format"),
            Type::Date => (SqlState::DATETIME_OVERFLOW, "date out of range"),
            Type::Time(_) => (SqlState::DATETIME_OVERFLOW, "time out of range"),
            Type::Timestamp(_) | Type::TimestampTz(_) => {
                (SqlState::DATETIME_OVERFLOW, "timestamp out of range")
            }
            Type::Interval(_) => (SqlState::DATETIME_OVERFLOW, "interval out of range"),
            _ => return Self::new(SqlState::NUMERIC_OUT_OF_RANGE, format!("{ty} out of range")),
        };
        Self::new(state, message)
    }

    #[cold]
    pub fn division_by_zero() -> Self {
        Self::new(SqlState::DIVISION_BY_ZERO, "division by zero")
    }

    /// A failed file operation, naming the file.
    pub fn io(path: &std::path::Path, error: &std::io::Error) -> Self {
        let full = error.kind() == std::io::ErrorKind::StorageFull;
        let state = if full { SqlState::DISK_FULL } else { SqlState::IO_ERROR };
        Self::new(state, format!("could not access \"{}\": {error}", path.display()))
    }

    text_setters!(detail, hint, context, table, column, constraint, routine);

    /// Points at the statement's text, unless a more exact place is already known.
    #[must_use]
    pub fn at(mut self, position: usize) -> Self {
        self.0.position.get_or_insert(position);
        self
    }

    #[must_use]
    pub fn without_detail(mut self) -> Self {
        self.0.detail = None;
        self
    }

    /// For errors found in stored text, such as a view's, which the client never sent.
    #[must_use]
    pub fn without_position(mut self) -> Self {
        self.0.position = None;
        self
    }
}

impl std::ops::Deref for Error {
    type Target = ErrorFields;

    fn deref(&self) -> &ErrorFields {
        &self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// `error!(UNDEFINED_TABLE, "relation \"{name}\" does not exist")`
#[macro_export]
macro_rules! error {
    ($state:ident, $($message:tt)*) => {
        $crate::Error::new($crate::SqlState::$state, format!($($message)*))
    };
}

/// Returns an [`error!`] from the enclosing function.
#[macro_export]
macro_rules! bail {
    ($($arguments:tt)*) => {
        return Err($crate::error!($($arguments)*))
    };
}
