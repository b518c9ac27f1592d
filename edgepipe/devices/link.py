"""One run's connection to a device: deadlines, retries, and commands that end when we do."""

import contextlib
import io
import pkgutil
import shlex
import threading
from collections.abc import Callable, Iterator, Mapping

import tenacity

from edgepipe.devices.device import T
from edgepipe.devices.facts import Facts, read_facts
from edgepipe.devices.readings import Readings
from edgepipe.devices.remedies import with_remedy
from edgepipe.devices.transport import CONNECT_SECONDS, Address, LinkError, Transport, Upload
from edgepipe.engine.children import CancelledError
from edgepipe.engine.deadline import Deadline
from edgepipe.engine.job import LostError
from edgepipe.errors import TaskError, UnavailableError

OUR_FOLDER = "edgepipe-device"
_ATTEMPTS = 3
QUICK_SECONDS = 30
_TRANSPORTS = {"ssh": f"{__package__}.ssh:SshTransport", "adb": f"{__package__}.adb:AdbTransport"}
_BEGIN = b"\nedgepipe begins\n"

# The shell reads all of the braces before it runs any. After that, its stdin ends only when the link closes, for
# whatever reason, and then the watcher kills the job with all that it started.
_WRAPPER = """{ echo; echo edgepipe begins; exec 9<&0
(
%s
) </dev/null 9<&- 2>&1 &
job=$!
( read -r _ <&9; kill -s KILL -- -$$ || kill -s KILL $job ) >/dev/null 2>&1 &
wait $job 2>/dev/null; status=$?; kill -s KILL $!; exit $status; }
"""


class _AfterGreeting:
    """Holds back what a login prints before our script starts."""

    def __init__(self, receive: Callable[[bytes], object]) -> None:
        self._receive = receive
        self.greeting: bytes | None = b""

    def __call__(self, data: bytes) -> None:
        if self.greeting is not None:
            greeting, begun, data = (self.greeting[-4000:] + data).partition(_BEGIN)
            self.greeting = None if begun else greeting
        self._receive(data)


class Link:
    def __init__(self, address: Address) -> None:
        self.address = address
        self.root = ""  # our folder on the device, once it is probed
        self.facts: Facts | None = None
        self.present: set[str] = set()  # trees that this run has found whole there
        self._transport: Transport | None = None
        self._connecting = threading.Lock()
        self._lost: str | None = None
        self._closed = False

    def probe(self) -> Facts:
        calls = f"hardware; software {shlex.quote(self.address.folder or '')}"
        self._connected()  # a device that is absent from the start is not waited for
        readings = self.attempt(lambda: Readings(lambda script: self.ask(script, QUICK_SECONDS), calls))
        self.root = f"{readings.text('folder').rstrip('/')}/{OUR_FOLDER}"
        self.facts = read_facts(readings)
        return self.facts

    def attempt(self, work: Callable[[], T], progress: Callable[[str], None] = lambda note: None) -> T:
        """Once the attempts are spent the device counts as lost, and its other tasks fail at once."""
        if self._lost:
            raise LostError(self._lost)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(LinkError),
            stop=tenacity.stop_after_attempt(_ATTEMPTS),
            wait=tenacity.wait_exponential(1),
            before_sleep=lambda state: progress(f"attempt {state.attempt_number} lost the link; starting again"),
            reraise=True,
        )
        try:
            return retrying(work)
        except LinkError as error:
            self._lost = f"{error} Gave up after {_ATTEMPTS} attempts."
            raise LostError(self._lost) from None

    def shell(self, what: str, script: str, seconds: float, receive: Callable[[bytes], object]) -> int:
        output = _AfterGreeting(receive)
        with self._within(what, seconds) as transport:
            status = transport.execute(_WRAPPER % script, output)
        if output.greeting is not None:
            said = output.greeting.decode(errors="replace").strip()
            raise UnavailableError(f"{self.address}: cannot start `sh` there: {said or f'exit status {status}'}")
        return status

    def ask(self, script: str, seconds: float | None = None) -> str:
        output = io.BytesIO()
        status = self.shell("a command", script, seconds or self.address.timeout_seconds, output.write)
        text = output.getvalue().decode(errors="replace")
        if status:
            raise TaskError(with_remedy(f"{self.address}: {text.strip()[-500:] or f'exit status {status}'}"))
        return text

    def send(self, folder: str, files: Mapping[str, Upload]) -> None:
        seconds = self.address.seconds_for(sum(file.size for file in files.values()))
        with self._within("an upload", seconds) as transport:
            transport.send(folder, files)

    def close(self) -> None:
        self._closed = True
        self._disconnect()

    @contextlib.contextmanager
    def _within(self, what: str, seconds: float) -> Iterator[Transport]:
        transport = self._connected()
        deadline = Deadline(seconds, transport.close)
        try:
            with deadline:
                yield transport
        except LinkError as error:
            self._disconnect()
            if self._closed:
                raise CancelledError from None
            if deadline.passed and not self._answers():
                self._lost = f"{self.address}: it stopped answering during {what}. Check its power and its cable."
                raise LostError(self._lost) from None
            if deadline.passed:
                raise TaskError(f"{self.address}: {deadline.message(what)}") from None
            raise LinkError(f"{self.address}: the link dropped during {what} ({str(error) or 'closed'}).") from None
        except TaskError as error:
            raise TaskError(with_remedy(f"{self.address}: {error}")) from None

    def _answers(self) -> bool:
        try:
            transport = self._connected()
            with Deadline(CONNECT_SECONDS, transport.close):
                return transport.execute("exit 0\n", len) == 0
        except UnavailableError:
            return False

    def _connected(self) -> Transport:
        with self._connecting:
            if self._closed:
                raise CancelledError
            try:
                kind = _TRANSPORTS[self.address.url.partition("://")[0]]
                self._transport = self._transport or pkgutil.resolve_name(kind)(self.address)
            except UnavailableError as error:
                raise type(error)(f"{self.address}: {error}") from None
            return self._transport

    def _disconnect(self) -> None:
        transport, self._transport = self._transport, None
        self.present.clear()
        if transport:
            transport.close()
