"""Run exports in the real programs. Each takes models with the same features, and rows."""

import ctypes
import os
import sqlite3
import subprocess

import duckdb
import numpy as np


def column_kind(values):
    kinds = {type(value) for value in values}
    return next((kind for kind in (str, float, int, bool) if kind in kinds), float)


def run_sql(connection, dialect, models, rows, mark="?", declared=None):
    """``declared`` has other column types, by the kind of value."""
    types = {str: "TEXT", float: "DOUBLE PRECISION", int: "INTEGER", bool: "BOOLEAN"}
    types |= declared or {}
    columns = [
        '"{}" {}'.format(name.replace('"', '""'), types[column_kind(values)])
        for name, values in zip(models[0].feature_names, zip(*rows, strict=True), strict=True)
    ]
    connection.execute(f"CREATE TEMPORARY TABLE t (row_number INTEGER, {', '.join(columns)})")
    for number, row in enumerate(rows):
        marks = ", ".join([mark] * (len(row) + 1))
        connection.execute(f"INSERT INTO t VALUES ({marks})", [number, *row])
    queries = (f"SELECT {model.to_sql(dialect)} FROM t ORDER BY row_number" for model in models)
    results = [[value for (value,) in connection.execute(query).fetchall()] for query in queries]
    connection.close()
    assert all(value is None or isinstance(value, float) for row in results for value in row)
    return np.array(results, dtype=float)


def in_sqlite(models, rows, folder, declared=None):
    return run_sql(sqlite3.connect(":memory:"), "sqlite", models, rows, declared=declared)


def in_duckdb(models, rows, folder, declared=None):
    connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    return run_sql(connection, "duckdb", models, rows, declared=declared)


def in_postgresql(models, rows, folder, declared=None):
    import psycopg

    connection = psycopg.connect(os.environ["SKGP_POSTGRESQL"])  # .ci/with_postgresql sets it.
    connection.execute(  # Nothing is committed, so this goes with the connection.
        "CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = off)"
    )
    return run_sql(connection, "postgresql", models, rows, "%s", declared)


def in_spreadsheet(models, rows, folder):
    import openpyxl

    book, width = openpyxl.Workbook(), len(rows[0])
    for number, row in enumerate(rows, 1):
        book.active.append([*row, *(model.to_excel(row=number) for model in models)])
    book.save(folder / "models.xlsx")
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", "done"]
    subprocess.run([*command, "models.xlsx"], cwd=folder, check=True, capture_output=True)
    sheet = openpyxl.load_workbook(folder / "done" / "models.xlsx", data_only=True).active
    cells = sheet.iter_cols(min_col=width + 1, values_only=True)
    errors = ("#N/A", "#NUM!", "#DIV/0!")
    return np.array([[np.nan if v in errors else v for v in column] for column in cells], float)


def in_c(models, rows, folder):
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O1", "-shared", "-fPIC"]
    results = []
    for number, model in enumerate(models):
        path, source = folder / f"model{number}.so", model.to_c()
        command = ["cc", *flags, "-x", "c", "-", "-o", path, "-lm"]
        subprocess.run(command, input=source.encode("ascii"), check=True)
        library = ctypes.CDLL(path)
        library.predict.restype = ctypes.c_double

        def encoded(column, value, library=library):
            if encode := getattr(library, f"encode_x{column}", None):
                encode.restype = ctypes.c_double
                return encode(None if value is None else value.encode())
            return np.nan if value is None else 0.0 if isinstance(value, str) else value

        arrays = ((ctypes.c_double * len(r))(*map(encoded, range(len(r)), r)) for r in rows)
        results.append([library.predict(array) for array in arrays])
    return np.array(results)
