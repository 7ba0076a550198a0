"""What programs expect of sockets. It passes on the kernel alone, and so it must under the broker."""
import errno, os, select, signal, stat, struct, tempfile, threading, unittest
from socket import *


def failure(act, *args):
    try:
        act(*args)
    except OSError as e:
        return e.errno


def server(address, family=AF_INET, backlog=8, options=()):
    s = socket(family)
    for option in options:
        s.setsockopt(*option, 1)
    s.bind(address)
    s.listen(backlog)
    return s


def client(address, family=AF_INET):
    s = socket(family)
    s.connect(address)
    return s


def full_server(address, family):
    s = server(address, family, backlog=0)
    return s, client(s.getsockname(), family)


class Case(unittest.TestCase):
    def talk(self, s, address, family=AF_INET):
        c = client(address, family)
        a = s.accept()[0]
        c.sendall(b"hello")
        c.close()
        self.assertEqual((a.recv(9), a.recv(9)), (b"hello", b""))

    def blocks_alone(self, address, family):
        s, first = full_server(address, family)
        c = socket(family)
        c.setsockopt(SOL_SOCKET, SO_SNDTIMEO, struct.pack("ll", 0, 20000))
        self.assertIn(c.connect_ex(s.getsockname()), (errno.EINPROGRESS, errno.EAGAIN))
        c.close()
        done = []
        waiter = threading.Thread(target=lambda: done.append(client(s.getsockname(), family)))
        waiter.start()
        other = server(("127.0.0.1", 0))
        self.talk(other, other.getsockname())
        self.assertEqual(done, [])
        while not done:
            if select.select([s], [], [], 0.01)[0]:
                s.accept()
        self.assertEqual(done[0].getpeername(), s.getsockname())


class TCP(Case):
    def test_addresses(self):
        for family, bound, dialled in [(AF_INET, "127.0.0.1", "127.0.0.1"), (AF_INET, "0.0.0.0", "127.0.0.9"),
                                       (AF_INET6, "::1", "::1"), (AF_INET6, "::", "::ffff:127.0.0.1")]:
            with server((bound, 7001), family, options=[(SOL_SOCKET, SO_REUSEADDR)]) as s:
                self.assertEqual(s.getsockname()[:2], (bound, 7001))
                c = client((dialled, 7001), family)
                a, source = s.accept()
                self.assertEqual(c.getpeername()[:2], (dialled, 7001))
                self.assertEqual(a.getsockname()[:2], (dialled, 7001))
                self.assertEqual(c.getsockname(), source)
                self.assertEqual(failure(c.connect, (dialled, 7001)), errno.EISCONN)
            self.assertEqual(failure(client, (dialled, 7001), family), errno.ECONNREFUSED)

    def test_one_family_only(self):
        port = 7003  # one that the kernel chose might have a connection of IPv4 in TIME_WAIT
        s = server(("::", port), AF_INET6, options=[(IPPROTO_IPV6, IPV6_V6ONLY)])
        self.assertEqual(failure(client, ("127.0.0.1", port)), errno.ECONNREFUSED)
        self.talk(server(("0.0.0.0", port)), ("0.0.0.0", port))
        self.talk(s, ("::1", port), AF_INET6)

    def test_ports_in_use(self):
        with socket() as finder:
            finder.bind(("", 0))
            address = ("127.0.0.1", finder.getsockname()[1])
            self.assertEqual(failure(server, address), errno.EADDRINUSE)
        with server(address, options=[(SOL_SOCKET, SO_REUSEADDR)]) as s:
            self.assertEqual(failure(server, address, AF_INET, 1, [(SOL_SOCKET, SO_REUSEADDR)]), errno.EADDRINUSE)
            s.listen(16)
        both = [server(address, options=[(SOL_SOCKET, SO_REUSEPORT)]) for _ in "ab"]
        both.pop().close()
        self.talk(both[0], address)
        self.assertEqual(failure(server, ("192.0.2.99", 0)), errno.EADDRNOTAVAIL)

    def test_listen_without_bind(self):
        s = socket()
        s.listen()
        self.talk(s, ("127.0.0.1", s.getsockname()[1]))

    def test_retry_on_one_socket(self):
        c = socket()
        self.assertEqual(c.connect_ex(("127.0.0.1", 7002)), errno.ECONNREFUSED)
        self.assertEqual(failure(c.getpeername), errno.ENOTCONN)
        with server(("127.0.0.1", 7002), options=[(SOL_SOCKET, SO_REUSEADDR)]):
            c.connect(("127.0.0.1", 7002))

    def test_without_blocking(self):
        s, first = full_server(("127.0.0.1", 0), AF_INET)
        c = socket()
        c.setblocking(False)
        self.assertEqual(c.connect_ex(s.getsockname()), errno.EINPROGRESS)
        self.assertEqual(c.connect_ex(s.getsockname()), errno.EALREADY)
        s.accept()
        select.select([], [c], [])
        self.assertEqual(c.getsockopt(SOL_SOCKET, SO_ERROR), 0)
        c.close()
        self.assertEqual(s.accept()[0].recv(1), b"")

    def test_blocked(self):
        self.blocks_alone(("127.0.0.1", 0), AF_INET)

    def test_signal_ends_a_wait(self):
        s, first = full_server(("127.0.0.1", 0), AF_INET)
        signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
        with self.assertRaises(ZeroDivisionError):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            client(s.getsockname())

    def test_socket_of_another_process(self):
        s, c = server(("127.0.0.1", 0)), socket()
        ours, theirs = socketpair()
        send_fds(ours, [b"x"], [c.fileno()])
        c.close()
        for _ in range(300):  # enough for the broker to look for closed ones
            socket().close()
        if os.fork() == 0:
            os._exit(socket(fileno=recv_fds(theirs, 1, 1)[1][0]).connect_ex(s.getsockname()))
        self.assertEqual(os.wait()[1], 0)

    def test_more_closed_sockets_than_are_held(self):
        for _ in range(5000):
            socket().close()

    def test_interfaces(self):
        self.assertIn((1, "lo"), if_nameindex())
        self.assertEqual(if_nametoindex("lo"), 1)


class Unix(Case):
    def test_names(self):
        for name in ["here", "l" * 107, os.path.abspath("there"), tempfile.mkdtemp() + "/s", b"\0abstract%d" % os.getpid(), ""]:
            with server(name, AF_UNIX) as s:
                name = name or s.getsockname()
                self.assertEqual(s.getsockname(), name)
                self.talk(s, name, AF_UNIX)
                c = client(name, AF_UNIX)
                self.assertEqual(c.getpeername(), name)
                self.assertEqual(struct.unpack("iii", c.getsockopt(SOL_SOCKET, SO_PEERCRED, 12))[0], os.getpid())
                self.assertEqual(failure(server, name, AF_UNIX), errno.EADDRINUSE)
            self.assertEqual(failure(client, name, AF_UNIX), errno.ECONNREFUSED)
            if isinstance(name, str):
                os.unlink(name)
                self.assertEqual(failure(client, name, AF_UNIX), errno.ENOENT)
            else:
                socket(AF_UNIX).bind(name)
                server(name, AF_UNIX)

    def test_moved_and_linked(self):
        before = os.umask(0o007)
        s = server("old", AF_UNIX)
        os.umask(before)
        self.assertEqual(os.stat("old").st_mode, stat.S_IFSOCK | 0o770)
        os.rename("old", "new")
        os.symlink("new", "link")
        self.talk(s, "link", AF_UNIX)
        self.talk(s, "/proc/self/fd/%d" % os.open("new", os.O_PATH), AF_UNIX)
        os.unlink("new"), os.unlink("link")

    def test_blocked(self):
        self.blocks_alone("", AF_UNIX)

    def test_datagrams(self):
        for name in "log", b"\0log%d" % os.getpid():
            with socket(AF_UNIX, SOCK_DGRAM) as s, socket(AF_UNIX, SOCK_DGRAM) as c:
                s.bind(name)
                self.assertEqual(s.getsockname(), name)
                self.assertEqual(c.sendto(b"one", name), 3)
                c.connect(name)
                c.send(b""), send_fds(c, [b"two"], [0]), os.write(c.fileno(), b"three")
                self.assertEqual((s.recv(9), s.recv(9)), (b"one", b""))
                self.assertEqual(os.fstat(recv_fds(s, 9, 1)[1][0]).st_ino, os.fstat(0).st_ino)
                self.assertEqual(s.recv(9), b"three")
                # More than any queue on the way holds.
                sender = threading.Thread(target=lambda: [c.sendto(b"%9999d" % i, name) for i in range(600)])
                sender.start()
                self.assertEqual([int(s.recv(9999)) for _ in range(600)], list(range(600)))
                sender.join()
        os.unlink("log")
        socket(AF_UNIX, SOCK_DGRAM).bind(name)

    def test_replies(self):
        names = [tempfile.mkdtemp() + "/s" for _ in "abc"] + [b"\0client%d" % os.getpid()]
        s, *clients = sockets = [socket(AF_UNIX, SOCK_DGRAM) for _ in names]
        for one, name in zip(sockets, names):
            one.bind(name)
        for c in clients + [socket(AF_UNIX, SOCK_DGRAM)]:
            c.sendto(b"skipped", names[0]), c.sendto(b"ping", names[0])
        for c, name in zip(clients, names[1:]):
            s.recv(9)
            self.assertEqual((s.recvfrom(2, MSG_PEEK), s.recvfrom(9)), ((b"pi", name), (b"ping", name)))
            threading.Timer(0.01, s.sendto, (b"pong", name)).start()
            self.assertEqual(c.recvfrom(9), (b"pong", names[0]))
        self.assertEqual(s.recvfrom(9), (b"skipped", None))

    def test_pairs(self):
        for kind in SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET:
            a, b = socketpair(AF_UNIX, kind)
            a.send(b"one"), a.send(b"two")
            self.assertEqual(b.recv(9), b"onetwo" if kind == SOCK_STREAM else b"one")


class UDPServers(unittest.TestCase):
    def setUp(self):
        self.client, self.server = socket(AF_INET, SOCK_DGRAM), socket(AF_INET, SOCK_DGRAM)
        self.server.bind(("127.0.0.1", 0))
        self.address = self.server.getsockname()

    def test_more_receivers_than_the_broker_has_workers(self):
        if os.fork() == 0:
            got, waiting = threading.Semaphore(0), threading.Semaphore(0)
            for _ in range(270):
                threading.Thread(target=lambda: (waiting.release(), self.server.recvfrom(9), got.release())).start()
                waiting.acquire()
            self.client.sendto(b"x", self.address)
            got.acquire()
            os._exit(0)
        self.assertEqual(os.wait()[1], 0)

    def test_a_daemon_learns_its_senders(self):
        self.server.close()
        ours, theirs = socketpair()
        if os.fork() == 0:
            s = socket(AF_INET, SOCK_DGRAM)
            s.bind(self.address)
            if os.fork() == 0:
                select.select([s], [], [])
                theirs.send(repr(s.recvfrom(9)[1]).encode())
            os._exit(0)
        os.wait()
        for _ in range(64):  # so that the broker looks for closed ones
            socket(AF_INET, SOCK_DGRAM).close()
        self.client.sendto(b"x", self.address)
        self.assertEqual(ours.recv(99).decode(), repr(("127.0.0.1", self.client.getsockname()[1])))


unittest.main(warnings="ignore")
