import java.net.URI;
import java.sql.*;
import java.util.*;

/** Checks and connections for the JDBC scenarios. */
public final class Checks {
    public interface Work {
        void run() throws Exception;
    }

    public static void scenario(Work work) {
        try {
            work.run();
        } catch (Throwable error) {
            error.printStackTrace();
            String place = Arrays.stream(error.getStackTrace())
                .filter(frame -> String.valueOf(frame.getFileName()).contains("-"))
                .map(frame -> frame.getFileName() + ":" + frame.getLineNumber() + ": ")
                .findFirst().orElse("");
            System.err.println("FAILED: " + place + error.toString().replaceAll("\\s+", " "));
            System.exit(1);
        }
    }

    public static Connection connect(String driver, String options) throws SQLException {
        URI url = URI.create(System.getenv("URL"));
        String[] login = url.getUserInfo().split(":", 2);
        String address = url.getHost() + (url.getPort() < 0 ? "" : ":" + url.getPort()) + url.getPath();
        return DriverManager.getConnection(
            "jdbc:" + driver + "://" + address + "?" + options, login[0], login.length > 1 ? login[1] : "");
    }

    public static void same(Object got, Object want) {
        if (!Objects.deepEquals(got, want)) {
            throw new AssertionError("got, want: " + Arrays.deepToString(new Object[] {got, want}));
        }
    }

    public static void raises(String sqlState, Work work) throws Exception {
        try {
            work.run();
        } catch (SQLException error) {
            if (!sqlState.equals(error.getSQLState())) throw error;
            return;
        }
        throw new AssertionError("no error " + sqlState + " was raised");
    }

    /** Reads the named columns of every row, as "a|b;c|d". */
    public static String rows(ResultSet result, String... columns) throws SQLException {
        StringJoiner rows = new StringJoiner(";");
        try (result) {
            while (result.next()) {
                StringJoiner row = new StringJoiner("|");
                for (String column : columns) row.add(result.getString(column));
                rows.add(row.toString());
            }
        }
        return rows.toString();
    }
}
