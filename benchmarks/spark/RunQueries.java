import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import org.apache.spark.sql.SparkSession;

/** Usage: DATA RESULTS QUERY.sql... Each query's rows go, in their order, to a file of its name in RESULTS. */
public class RunQueries {
    private static final Pattern TABLE = Pattern.compile("(?<=FROM |JOIN )\\w+");

    public static void main(String[] arguments) throws IOException {
        Path data = Path.of(arguments[0]);
        Path results = Files.createDirectories(Path.of(arguments[1]));
        SparkSession spark = SparkSession.builder().getOrCreate();
        try {
            for (String name : List.of(arguments).subList(2, arguments.length)) {
                Path query = Path.of(name);
                String result = query.getFileName().toString().replace(".sql", ".tsv");
                Files.write(results.resolve(result), rows(spark, data, Files.readString(query)));
            }
        } finally {
            spark.stop();
        }
    }

    private static List<String> rows(SparkSession spark, Path data, String sql) {
        for (String table : TABLE.matcher(sql).results().map(MatchResult::group).toList()) {
            Path file = data.resolve(table + ".parquet");
            if (Files.exists(file)) {
                spark.read().parquet(file.toString()).createOrReplaceTempView(table);
            }
        }
        return spark.sql(sql).collectAsList().stream().map(row -> row.mkString("\t")).toList();
    }
}
