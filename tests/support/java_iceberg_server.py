"""Java Iceberg behind HTTP on loopback. It runs in a venv of its own: see java_iceberg.py.

Under /v1 it is a REST catalog. Each request goes to Java's `CatalogHandlers`, which Polaris and most other
REST catalogs are built on. Under /do it runs Spark SQL, reads or deletes rows, or starts a Hive metastore.
"""

import json
import pickle
import sys
import sysconfig
import threading
import uuid
from functools import reduce
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import accumulate
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from py4j.protocol import Py4JJavaError
from pyspark import SparkConf, SparkContext
from pyspark.sql import Row, SparkSession

JAR = "snowpark_connect_deps_iceberg/jars/iceberg-spark-runtime-3.5_2.12-1.10.2.jar"
SETTINGS = {
    "spark.master": "local[1]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.extraClassPath": str(Path(sysconfig.get_path("purelib"), JAR)),
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Duser.timezone=UTC",
    "spark.ui.enabled": "false",
    "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.session.timeZone": "UTC",
    # Iceberg's vectorised reader needs more of the JDK's internals than Spark opens to it.
    "spark.sql.iceberg.vectorization.enabled": "false",
    # This cache keeps a delete file's rows in the types that were first read, until Java next collects
    # garbage. A query after `alter ... type` would then fail by chance.
    "spark.sql.iceberg.executor-cache.enabled": "false",
}
STATUS = {
    "NoSuchTableException": 404,
    "NoSuchNamespaceException": 404,
    "AlreadyExistsException": 409,
    "CommitFailedException": 409,
    "IllegalArgumentException": 400,
    "ValidationException": 400,
}
_NAMESPACE = "/v1/{prefix}/namespaces/{namespace}"
ENDPOINTS = [
    *(f"{method} /v1/{{prefix}}/namespaces" for method in ("GET", "POST")),
    *(f"{method} {_NAMESPACE}" for method in ("GET", "HEAD")),
    *(f"{method} {_NAMESPACE}/tables" for method in ("GET", "POST")),
    *(f"{method} {_NAMESPACE}/tables/{{table}}" for method in ("GET", "HEAD", "POST", "DELETE")),
    f"POST {_NAMESPACE}/tables/{{table}}/metrics",
    f"POST {_NAMESPACE}/register",
    "POST /v1/{prefix}/tables/rename",
    "POST /v1/{prefix}/transactions/commit",
]


class Java:
    def __init__(self, port):
        self._uri = f"http://127.0.0.1:{port}"
        self._conf = SparkConf(loadDefaults=False).setAll(SETTINGS.items())
        SparkContext._ensure_initialized(conf=self._conf)
        self.jvm = SparkContext._jvm
        self.iceberg = self.jvm.org.apache.iceberg
        self.handlers = self.iceberg.rest.CatalogHandlers
        getter = self._class("org.apache.iceberg.rest.RESTObjectMapper").getDeclaredMethod("mapper", None)
        getter.setAccessible(True)
        self.mapper = getter.invoke(None, None)
        self._catalogs = {}
        self._has_lock_tables = False
        self._lock = threading.Lock()
        self._committing = threading.Lock()

    def _class(self, name):
        return self.jvm.java.lang.Class.forName(name)

    def prefix(self, warehouse):
        """Each warehouse is a catalog of its own."""
        with self._lock:
            if warehouse not in self._catalogs:
                catalog = self._catalogs[warehouse] = self.iceberg.inmemory.InMemoryCatalog()
                catalog.initialize("java", {"warehouse": warehouse})
            return f"c{list(self._catalogs).index(warehouse)}"

    def catalog(self, prefix):
        return list(self._catalogs.values())[int(prefix[1:])]

    def namespace(self, text):
        return (
            self.iceberg.rest.RESTUtil.decodeNamespace(text)
            if text
            else self.iceberg.catalog.Namespace.empty()
        )

    def parse(self, body, kind):
        return self.mapper.readValue(body.decode(), self._class(f"org.apache.iceberg.rest.requests.{kind}"))

    def rest(self, method, path, query, body):
        """The answer to a call under /v1/PREFIX, or None where it has no body."""
        prefix, resource, *path = path
        catalog, handlers = self.catalog(prefix), self.handlers
        if (resource, path) == ("transactions", ["commit"]):
            return self.commit_together(catalog, self.parse(body, "CommitTransactionRequest").tableChanges())
        if (resource, path) == ("tables", ["rename"]):
            return handlers.renameTable(catalog, self.parse(body, "RenameTableRequest"))
        match method, path:
            case "GET", []:
                return handlers.listNamespaces(catalog, self.namespace(query.get("parent")))
            case "POST", []:
                return handlers.createNamespace(catalog, self.parse(body, "CreateNamespaceRequest"))
            case "GET" | "HEAD", [namespace]:
                return handlers.loadNamespace(catalog, self.namespace(namespace))
            case "GET", [namespace, "tables"]:
                return handlers.listTables(catalog, self.namespace(namespace))
            case "POST", [namespace, "tables"]:
                request = self.parse(body, "CreateTableRequest")
                create = handlers.stageTableCreate if request.stageCreate() else handlers.createTable
                return create(catalog, self.namespace(namespace), request)
            case "POST", [namespace, "register"]:
                request = self.parse(body, "RegisterTableRequest")
                return handlers.registerTable(catalog, self.namespace(namespace), request)
            case _, [_, "tables", _, "metrics"]:
                return None
        table = self.iceberg.catalog.TableIdentifier.of(self.namespace(path[0]), unquote(path[2]))
        if method == "POST":
            with self._committing:
                return handlers.updateTable(catalog, table, self.parse(body, "UpdateTableRequest"))
        return (handlers.dropTable if method == "DELETE" else handlers.loadTable)(catalog, table)

    def commit_together(self, catalog, changes):
        """Change no table unless the requirements of all of them hold."""
        changes = [changes.get(index) for index in range(changes.size())]
        with self._committing:
            for change in changes:
                current = self.handlers.loadTable(catalog, change.identifier()).tableMetadata()
                for index in range(change.requirements().size()):
                    change.requirements().get(index).validate(current)
            for change in changes:
                self.handlers.updateTable(catalog, change.identifier(), change)

    def _client_settings(self, warehouse):
        return {"uri": self._uri, "warehouse": warehouse, "io-impl": "org.apache.iceberg.hadoop.HadoopFileIO"}

    def sql(self, warehouse, text):
        spark, name = SparkSession.builder.config(conf=self._conf).getOrCreate(), self.prefix(warehouse)
        # Spark finds catalogs through the thread's session, and each request has a new thread.
        self.jvm.SparkSession.setActiveSession(spark._jsparkSession)
        spark.conf.set(f"spark.sql.catalog.{name}", "org.apache.iceberg.spark.SparkCatalog")
        for key, value in {
            "type": "rest",
            "cache-enabled": "false",
            **self._client_settings(warehouse),
        }.items():
            spark.conf.set(f"spark.sql.catalog.{name}.{key}", value)
        spark.catalog.setCurrentCatalog(name)
        return [plain(row) for row in spark.sql(text).collect()]

    def _load(self, warehouse, table):
        conf = self.jvm.org.apache.hadoop.conf.Configuration()
        settings = self._client_settings(warehouse)
        client = self.iceberg.CatalogUtil.loadCatalog(
            "org.apache.iceberg.rest.RESTCatalog", "c", settings, conf
        )
        return client.loadTable(self.iceberg.catalog.TableIdentifier.parse(table))

    def records(self, warehouse, table):
        """Each value as Java prints it, through Iceberg's own reader. Spark has no `time` type."""
        loaded = self._load(warehouse, table)
        text, rows = self.jvm.java.util.Objects.toString, []
        found = self.iceberg.data.IcebergGenerics.read(loaded).build().iterator()
        while found.hasNext():
            record = found.next()
            rows.append(tuple(text(record.get(n)) for n in range(record.size())))
        return rows

    def delete_equal(self, warehouse, table, rows, file_format, partition):
        """Commit an equality delete file, as Flink does. Each row is its keys' values, by column name."""
        loaded, iceberg = self._load(warehouse, table), self.iceberg
        names, spec = list(rows[0]), loaded.spec()
        keys = loaded.schema().select(names)
        ids = SparkContext._gateway.new_array(self.jvm.int, len(names))
        for index, name in enumerate(names):
            ids[index] = keys.findField(name).fieldId()

        def record(kind, values):
            """Java's JSON for a struct goes by field id. A dotted name is a field of a struct."""
            nested = {}
            for name, value in values.items():
                *parents, last = (str(kind.findField(it).fieldId()) for it in prefixes(name))
                reduce(lambda at, key: at.setdefault(key, {}), parents, nested)[last] = value
            return iceberg.SingleValueParser.fromJson(kind.asStruct(), json.dumps(nested))

        output = loaded.io().newOutputFile(f"{loaded.location()}/data/{uuid.uuid4()}.{file_format}")
        writer = iceberg.data.GenericAppenderFactory(
            loaded.schema(), spec, ids, keys, None
        ).newEqDeleteWriter(
            iceberg.encryption.EncryptedFiles.plainAsEncryptedOutput(output),
            iceberg.FileFormat.fromString(file_format),
            None if partition is None else record(spec.partitionType().asSchema(), partition),
        )
        for row in rows:
            writer.write(record(keys, row))
        writer.close()
        loaded.newRowDelta().addDeletes(writer.toDeleteFile()).commit()

    def metastore(self, port, checks_types):
        """Hive's own launcher would listen on every interface."""
        hive, thrift = self.jvm.org.apache.hadoop.hive, self.jvm.org.apache.thrift
        for key, value in {
            "javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
            "datanucleus.schema.autoCreateAll": "true",
            "hive.metastore.schema.verification": "false",
            "hive.metastore.warehouse.dir": Path("hive-warehouse").absolute().as_uri(),
        }.items():
            self.jvm.java.lang.System.setProperty(key, value)
        conf = hive.conf.HiveConf()
        conf.setBoolean("hive.metastore.disallow.incompatible.col.type.changes", checks_types)
        if not self._has_lock_tables:
            hive.metastore.txn.TxnDbUtil.prepDb(conf)
            self._has_lock_tables = True
        base = getattr(hive.metastore, "HiveMetaStore$HMSHandler")("metastore", conf, False)
        handler = hive.metastore.RetryingHMSHandler.getProxy(conf, base, False)
        socket = thrift.transport.TServerSocket(self.jvm.java.net.InetSocketAddress("127.0.0.1", port))
        options = getattr(thrift.server, "TThreadPoolServer$Args")(socket)
        options.processor(hive.metastore.TSetIpAddressProcessor(handler))
        threading.Thread(target=thrift.server.TThreadPoolServer(options).serve, daemon=True).start()


def prefixes(name):
    return accumulate(name.split("."), "{}.{}".format)


def plain(value):
    """Without Spark's classes, which the caller's Spark has other versions of."""
    if isinstance(value, Row):
        return tuple(map(plain, value))
    if isinstance(value, list):
        return list(map(plain, value))
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return bytes(value) if isinstance(value, bytearray) else value


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = {key: values[0] for key, values in parse_qs(url.query).items()}
        try:
            status, reply = 200, self.route(url.path.split("/")[1:], query, body)
        except Exception as error:  # noqa: BLE001
            cause = error.java_exception if isinstance(error, Py4JJavaError) else None
            kind = cause.getClass().getSimpleName() if cause else type(error).__name__
            status = STATUS.get(kind, 500)
            message = cause.getMessage() if cause and status != 500 else str(error)
            reply = json.dumps({"error": {"message": message, "type": kind, "code": status}}).encode()
        reply = b"" if self.command == "HEAD" else reply
        self.send_response(204 if status == 200 and not reply else status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = do_DELETE = do_HEAD = answer

    def route(self, path, query, body):
        java = self.server.java
        if path[0] == "do":
            return pickle.dumps(getattr(java, path[1])(**json.loads(body)))
        if path == ["v1", "config"]:
            overrides = {"prefix": java.prefix(query["warehouse"])}
            return json.dumps({"defaults": {}, "overrides": overrides, "endpoints": ENDPOINTS}).encode()
        response = java.rest(self.command, path[1:], query, body)
        return b"" if response is None else java.mapper.writeValueAsString(response).encode()


def main(port):
    java = Java(port)
    ThreadingHTTPServer.request_queue_size = 64
    server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    server.java = java
    threading.Thread(target=server.serve_forever, daemon=True).start()
    # This ends with the tests, however they end, and Java ends with this.
    sys.stdin.read()


if __name__ == "__main__":
    main(int(sys.argv[1]))
