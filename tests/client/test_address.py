import pytest
from filelock import FileLock

from stanward import AccessError, InputError, UnreachableError
from stanward.address import find_service
from stanward.stack.home import key_file, lock_file, url_file

LOCAL = "http://127.0.0.1:8123"


@pytest.fixture(autouse=True)
def stack_lock(tmp_path, monkeypatch):
    monkeypatch.setenv("STANWARD_HOME", str(tmp_path))
    monkeypatch.delenv("STANWARD_URL", raising=False)
    monkeypatch.delenv("STANWARD_API_KEY", raising=False)
    key_file().write_text("from-file\n")
    url_file().write_text(f"{LOCAL}\n")
    with FileLock(lock_file()) as lock:
        yield lock


@pytest.mark.parametrize("url", [None, LOCAL, f"{LOCAL}/", "http://localhost:8123"])
def test_the_running_stack_is_found(url):
    assert find_service(url, None) == (LOCAL, "from-file")


@pytest.mark.parametrize(
    "url", ["https://stanward.example", "http://127.0.0.1:9000", "http://127.0.0.1.example:8123"]
)
def test_the_files_key_goes_nowhere_else(url):
    with pytest.raises(AccessError, match="STANWARD_API_KEY"):
        find_service(url, None)


def test_the_files_key_is_not_sent_to_whoever_has_the_port_after_the_stack_is_killed(stack_lock):
    stack_lock.release()
    with pytest.raises(AccessError):
        find_service(LOCAL, None)
    with pytest.raises(UnreachableError, match="stanward up"):
        find_service(None, None)


def test_arguments_beat_the_environment_which_beats_the_files(monkeypatch):
    monkeypatch.setenv("STANWARD_URL", "https://one.example")
    monkeypatch.setenv("STANWARD_API_KEY", " one\n")
    assert find_service(None, None) == ("https://one.example", "one")
    assert find_service("https://two.example", "two") == ("https://two.example", "two")


@pytest.mark.parametrize(
    "url", ["127.0.0.1:8000", "ftp://stanward.example", "http://a@stanward.example", "http://a:b"]
)
def test_a_malformed_url_is_explained(url):
    with pytest.raises(InputError, match="must look like"):
        find_service(url, "key")


def test_a_mangled_key_is_not_echoed():
    with pytest.raises(AccessError) as raised:
        find_service(LOCAL, "sec\nret")
    assert "sec" not in str(raised.value)
