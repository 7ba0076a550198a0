//go:build e2e

package proxy

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/netns"
)

// Three network namespaces, none with a route out:
//
//	the sandbox: a child process, which plays init
//	the host:    this process, to which every other address is local
//	the gateway: made by netns.Setup
const roleVariable = "CORDON_NETNS_TEST_ROLE"

const ownAddress = "203.0.113.7"

func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "":
		host := reexec("host", os.Args[1:]...)
		host.SysProcAttr.Cloneflags |= unix.CLONE_NEWNS
		if err := host.Run(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	case "host":
		playHost()
		m.Run()
	case "init":
		playInit()
	}
}

func reexec(role string, args ...string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", args...)
	// Under -race, every child would otherwise sleep for a second as it exits.
	cmd.Env = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	return cmd
}

var (
	zone = map[string]string{
		"ok.test.": "192.0.2.1", "v6.test.": "2001:db8::1", "lan.test.": "10.0.0.1", "own.test.": ownAddress,
		"link.test.": "169.254.9.1", "nat64.test.": "64:ff9b::10.0.0.1", "loop.test.": "127.0.0.1",
		"short.corp.test.": "192.0.2.1", "gone.test.corp.test.": "192.0.2.1",
	}
	queried sync.Map
)

func playHost() {
	lo := must(netlink.LinkByName("lo"))
	check(netlink.LinkSetUp(lo))
	check(netlink.AddrAdd(lo, must(netlink.ParseAddr(ownAddress+"/32"))))
	for _, everything := range []string{"0.0.0.0/0", "::/0"} {
		check(netlink.RouteAdd(&netlink.Route{
			Dst: must(netlink.ParseIPNet(everything)), LinkIndex: lo.Attrs().Index,
			Type: unix.RTN_LOCAL, Table: unix.RT_TABLE_LOCAL, Scope: unix.RT_SCOPE_HOST,
		}))
	}
	check(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	check(unix.Mount("tmpfs", "/etc", "tmpfs", 0, ""))
	check(os.WriteFile("/etc/resolv.conf", []byte("nameserver 127.0.0.1\nsearch corp.test\n"), 0o600))
	check(os.WriteFile("/etc/hosts", []byte("192.0.2.1 listed\n"), 0o600))
	net.DefaultResolver.PreferGo = true
	go serveZone(must(net.ListenPacket("udp", "127.0.0.1:53")))
}

func serveZone(conn net.PacketConn) {
	for data := make([]byte, 512); ; {
		size, client, err := conn.ReadFrom(data)
		check(err)
		var m dnsmessage.Message
		check(m.Unpack(data[:size]))
		question := m.Questions[0]
		queried.Store(question.Name.String(), true)
		m.Response, m.RecursionAvailable, m.Additionals = true, true, nil
		header := dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}
		switch addr, err := netip.ParseAddr(zone[question.Name.String()]); {
		case err != nil:
			m.RCode = dnsmessage.RCodeNameError
		case addr.Is4() && question.Type == dnsmessage.TypeA:
			m.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: addr.As4()}}}
		case addr.Is6() && question.Type == dnsmessage.TypeAAAA:
			m.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AAAAResource{AAAA: addr.As16()}}}
		}
		must(conn.WriteTo(must(m.Pack()), client))
	}
}

type initOrders struct {
	Config  netns.Config
	Sysctls map[string]string
	// Blackhole takes the IPv6 default route, the last thing that the veth needs.
	Blackhole bool
}

func playInit() {
	var orders initOrders
	check(json.Unmarshal([]byte(os.Args[1]), &orders))
	for name, value := range orders.Sysctls {
		check(os.WriteFile("/proc/sys/"+name, []byte(value), 0))
	}
	if orders.Blackhole {
		check(netlink.RouteAdd(&netlink.Route{Dst: must(netlink.ParseIPNet("::/0")), Type: unix.RTN_BLACKHOLE}))
	}
	check(netns.RaiseLoopback())
	home := must(os.Readlink("/proc/self/ns/net"))
	ns, err := netns.Setup(orders.Config, func(name, text string) error { return os.WriteFile("/proc/"+name, []byte(text), 0) })
	if err != nil {
		must(unix.Write(3, []byte(err.Error())))
		return
	}
	for _, thread := range must(filepath.Glob("/proc/self/task/*/ns/net")) {
		if must(os.Readlink(thread)) != home {
			panic("a thread is left in the gateway")
		}
	}
	check(unix.Sendmsg(3, must(json.Marshal(ns.Sockets)), unix.UnixRights(ns.Sockets.FDs...), nil, 0))
	ns.Sockets.Close()
	go ns.ServePublished()
	_, _ = unix.Read(3, make([]byte, 1))
	runtime.KeepAlive(ns)
}

type sandbox struct {
	*Server
	t       testing.TB
	sockets netns.Sockets
	init    *exec.Cmd
	// end ends init.
	end func()
}

func launch(t testing.TB, config Config, orders initOrders) (*sandbox, error) {
	orders.Config.HostPorts = config.Policy.HostPorts
	s := &sandbox{Server: must(Start(config)), t: t, init: reexec("init", string(must(json.Marshal(orders))))}
	t.Cleanup(s.Close)
	for _, port := range orders.Config.Publish {
		must(s.Publish(port, port))
	}
	pair := must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0))
	s.init.ExtraFiles = []*os.File{os.NewFile(uintptr(pair[1]), "supervisor")}
	check(s.init.Start())
	check(s.init.ExtraFiles[0].Close())
	s.end = sync.OnceFunc(func() {
		check(unix.Close(pair[0]))
		check(s.init.Wait())
	})
	t.Cleanup(s.end)

	data, control := make([]byte, 4096), make([]byte, 4096)
	size, controlSize, _, _, err := unix.Recvmsg(pair[0], data, control, unix.MSG_CMSG_CLOEXEC)
	check(err)
	if json.Unmarshal(data[:size], &s.sockets) != nil {
		return nil, fmt.Errorf("init: %s", data[:size])
	}
	for _, message := range must(unix.ParseSocketControlMessage(control[:controlSize])) {
		s.sockets.FDs = must(unix.ParseUnixRights(&message))
	}
	return s, s.Attach(s.sockets)
}

func launchVeth(t testing.TB, config Config) *sandbox {
	return must(launch(t, config, initOrders{Config: netns.Config{Route: netns.RouteVeth}}))
}

// inside runs a function whose sockets then belong to the sandbox.
func inside[T any](s *sandbox, open func() (T, error)) (T, error) {
	home := must(os.Open("/proc/thread-self/ns/net"))
	there := must(os.Open(fmt.Sprintf("/proc/%d/ns/net", s.init.Process.Pid)))
	runtime.LockOSThread()
	check(unix.Setns(int(there.Fd()), unix.CLONE_NEWNET))
	value, err := open()
	check(unix.Setns(int(home.Fd()), unix.CLONE_NEWNET))
	runtime.UnlockOSThread()
	check(home.Close())
	check(there.Close())
	return value, err
}

// resolver asks the given server, or the one in netns.ResolvConf.
func (s *sandbox) resolver(network, server string) *net.Resolver {
	if server == "" {
		server = strings.Fields(netns.ResolvConf)[1]
	}
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return inside(s, func() (net.Conn, error) { return net.Dial(network, net.JoinHostPort(server, "53")) })
	}}
}

func (s *sandbox) dial(host string, port uint16) (*net.TCPConn, error) {
	addr, err := netip.ParseAddr(host)
	if err != nil {
		addrs, err := s.resolver("udp", "").LookupNetIP(s.t.Context(), "ip", host+".")
		if err != nil {
			return nil, err
		}
		addr = addrs[0]
	}
	conn, err := inside(s, func() (*net.TCPConn, error) {
		return net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, port)))
	})
	if err == nil {
		s.t.Cleanup(func() { _ = conn.Close() })
	}
	return conn, err
}

// reached returns the address at which a whoAmI server was reached, or "".
func (s *sandbox) reached(host string, port uint16) string {
	conn, err := s.dial(host, port)
	if err != nil {
		return ""
	}
	defer func() { _ = conn.Close() }()
	return receive(conn, 99)
}

func whoAmI(conn *net.TCPConn) {
	_, _ = conn.Write([]byte(conn.LocalAddr().(*net.TCPAddr).IP.String()))
}
