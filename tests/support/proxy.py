"""A hospital's CONNECT proxy, on loopback, with a slow line and outages on demand."""

import asyncio
import threading
import time
from contextlib import suppress

_CHUNK_BYTES = 2**18
_CHUNKS_IN_FLIGHT = 1024


class Proxy:
    """It forwards only to 127.0.0.1, for which the names in `aliases` also stand.

    `delay_s` is added to each round trip. `refuse` is an HTTP status with which to answer all.
    """

    def __init__(self, delay_s=0.0, aliases=(), refuse=None):
        self.delay_s, self.refuse = delay_s, refuse
        self.targets = []
        self._hosts = {"127.0.0.1", *aliases}
        self._writers = set()
        self._down_until = 0.0

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        listening = asyncio.start_server(self._serve, "127.0.0.1", 0, limit=_CHUNK_BYTES)
        self._server = asyncio.run_coroutine_threadsafe(listening, self._loop).result()
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @property
    def environment(self):
        """What sends a process through it. Both cases, since the lower one wins."""
        return {"HTTPS_PROXY": self.url, "https_proxy": self.url, "NO_PROXY": "", "no_proxy": ""}

    def outage(self, seconds):
        """Cut every connection now, and each new one for `seconds`. Returns at once."""
        self._down_until = time.monotonic() + seconds
        asyncio.run_coroutine_threadsafe(self._cut(), self._loop).result()

    async def _cut(self):
        for writer in self._writers:
            writer.transport.abort()

    async def _close(self):
        self._down_until = float("inf")
        self._server.close()
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            await self._cut()
            await asyncio.wait(others, timeout=0.1)

    async def _serve(self, reader, writer):
        ends = [writer]
        self._writers.add(writer)
        try:
            with suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError):
                if time.monotonic() >= self._down_until:
                    await self._tunnel(reader, writer, ends)
        finally:
            self._writers.difference_update(ends)
            for end in ends:
                end.close()

    async def _tunnel(self, reader, writer, ends):
        method, target, _ = (await reader.readuntil(b"\r\n\r\n")).decode().split(" ", 2)
        self.targets.append(target)
        host, _, port = target.rpartition(":")
        await asyncio.sleep(self.delay_s)
        if self.refuse or method != "CONNECT" or host not in self._hosts:
            writer.write(b"HTTP/1.1 %d Refused\r\n\r\n" % (self.refuse or 403))
            return
        try:
            far_reader, far_writer = await asyncio.open_connection(
                "127.0.0.1", int(port), limit=_CHUNK_BYTES
            )
        except OSError:
            writer.write(b"HTTP/1.1 502 Bad Gateway\r\n\r\n")
            return
        ends.append(far_writer)
        self._writers.add(far_writer)
        writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
        await asyncio.gather(self._carry(reader, far_writer), self._carry(far_reader, writer))

    async def _carry(self, reader, writer):
        """Reading runs ahead of writing, so that delays overlap as they do on a long line."""
        line = asyncio.Queue(_CHUNKS_IN_FLIGHT)

        async def take():
            with suppress(OSError):
                while chunk := await reader.read(_CHUNK_BYTES):
                    await line.put((time.monotonic() + self.delay_s / 2, chunk))
            await line.put(None)

        taking = asyncio.create_task(take())
        with suppress(OSError):
            while item := await line.get():
                due, chunk = item
                await asyncio.sleep(due - time.monotonic())
                if writer.is_closing():
                    break
                writer.write(chunk)
                await writer.drain()
        taking.cancel()
        writer.close()
