"""Arrow tables as bytes, in the Arrow IPC stream format."""

from typing import Any


def serialize_table(table: Any) -> Any:
    """Return an Arrow table or record batch as a pyarrow.Buffer."""
    import pyarrow

    sink = pyarrow.BufferOutputStream()
    with pyarrow.ipc.new_stream(sink, table.schema) as writer:
        writer.write(table)
    return sink.getvalue()


def deserialize_table(data: Any) -> Any:
    """Return the Arrow table that `serialize_table` wrote. It refers to the memory of `data`."""
    import pyarrow

    return pyarrow.ipc.open_stream(data).read_all()
