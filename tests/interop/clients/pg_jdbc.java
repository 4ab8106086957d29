// pgJDBC: batches, generated keys, the switch to binary results, fetch size and DatabaseMetaData.
import java.math.BigDecimal;
import java.sql.*;
import java.time.OffsetDateTime;

class PgJdbc {
    static final OffsetDateTime AT = OffsetDateTime.parse("2024-02-29T01:02:03.456789Z");

    public static void main(String[] args) {
        Checks.scenario(() -> {
            try (Connection db = Checks.connect("postgresql", "")) {
                write(db);
                read(db);
                describe(db.getMetaData());
            }
        });
    }

    static void write(Connection db) throws Exception {
        db.createStatement().execute("""
            CREATE TABLE shop (id int PRIMARY KEY);
            CREATE TABLE sale (id bigserial PRIMARY KEY, shop_id int NOT NULL REFERENCES shop,
                item varchar(20), total numeric(10,2), at timestamptz, codes int[]);
            CREATE INDEX sale_item ON sale (item);
            INSERT INTO shop VALUES (1)""");
        db.setAutoCommit(false);
        PreparedStatement insert = db.prepareStatement(
            "INSERT INTO sale (shop_id, item, total, at, codes) VALUES (1, ?, ?, ?, ?)", new String[] {"id"});
        for (int n = 1; n <= 300; n++) {
            insert.setString(1, "item " + n);
            insert.setBigDecimal(2, BigDecimal.valueOf(n, 2));
            insert.setObject(3, AT);
            insert.setArray(4, db.createArrayOf("int4", new Integer[] {n, null}));
            insert.addBatch();
        }
        Checks.same(java.util.Arrays.stream(insert.executeBatch()).sum(), 300);
        String[] keys = Checks.rows(insert.getGeneratedKeys(), "id").split(";");
        Checks.same(keys.length + " " + keys[0] + " " + keys[299], "300 1 300");
        Savepoint before = db.setSavepoint();
        Checks.raises("23503", () -> db.createStatement().execute("DELETE FROM shop"));
        db.rollback(before);
        db.commit();
    }

    static void read(Connection db) throws Exception {
        db.setTransactionIsolation(Connection.TRANSACTION_REPEATABLE_READ);
        Checks.same(db.getTransactionIsolation(), Connection.TRANSACTION_REPEATABLE_READ);
        PreparedStatement one = db.prepareStatement("SELECT id, total, at, codes FROM sale WHERE item = ?");
        Checks.same(one.getParameterMetaData().getParameterTypeName(1), "text");
        for (int n = 1; n <= 8; n++) {
            one.setString(1, "item " + n);
            ResultSet row = one.executeQuery();
            Checks.same(row.next(), true);
            Checks.same(row.getBigDecimal("total"), BigDecimal.valueOf(n, 2));
            Checks.same(row.getObject("at", OffsetDateTime.class), AT);
            Checks.same(row.getArray("codes").getArray(), new Integer[] {n, null});
        }
        ResultSetMetaData shape = one.getMetaData();
        Checks.same(shape.getTableName(1) + " " + shape.isAutoIncrement(1) + " " + shape.getScale(2), "sale true 2");
        Statement all = db.createStatement();
        all.setFetchSize(64);
        Checks.same(Checks.rows(all.executeQuery("SELECT id FROM sale"), "id").split(";").length, 300);
        db.commit();
        db.setReadOnly(true);
        Checks.raises("25006", () -> all.execute("DELETE FROM sale"));
        db.rollback();
        Checks.same(db.isValid(5), true);
    }

    static void describe(DatabaseMetaData meta) throws Exception {
        Checks.same(Checks.rows(meta.getSchemas(null, "pub%"), "TABLE_SCHEM"), "public");
        Checks.same(Checks.rows(meta.getTables(null, "public", "%", new String[] {"TABLE"}), "TABLE_NAME"), "sale;shop");
        Checks.same(Checks.rows(meta.getColumns(null, "public", "sale", "%"), "COLUMN_NAME", "TYPE_NAME", "IS_NULLABLE"),
            "id|bigserial|NO;shop_id|int4|NO;item|varchar|YES;total|numeric|YES;at|timestamptz|YES;codes|_int4|YES");
        Checks.same(Checks.rows(meta.getPrimaryKeys(null, "public", "sale"), "COLUMN_NAME", "PK_NAME"), "id|sale_pkey");
        Checks.same(Checks.rows(meta.getImportedKeys(null, "public", "sale"), "FKCOLUMN_NAME", "PKTABLE_NAME"),
            "shop_id|shop");
        Checks.same(Checks.rows(meta.getIndexInfo(null, "public", "sale", false, true), "INDEX_NAME", "COLUMN_NAME"),
            "sale_pkey|id;sale_item|item");
        Checks.same(Checks.rows(meta.getTypeInfo(), "TYPE_NAME", "DATA_TYPE").contains(";int8|" + Types.BIGINT), true);
    }
}
