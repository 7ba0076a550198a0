// Package sockets makes the socket calls of a sandbox that has no network namespace. It runs on the host, in the broker.
//
// It trusts nothing of the command's: another thread can change an address or a descriptor at any moment, so bind
// and connect never continue. They are made here, on a copy of the socket. A container forbids pidfd_getfd, so there is
// a copy only because the socket was made here too.
// So a socket that comes from outside, as by --fd, cannot be bound or connected.
//
// On a unix datagram socket, sendmsg takes no address and recvmsg gives no sender. connect, sendto and recvfrom work.
// Unix sockets are restricted on the host's own network too. On any other, the command has its own /etc/resolv.conf
// and /etc/hosts, and cannot reach nscd or systemd-resolved, so every name goes to cordon's resolver.
//
// A connection takes these steps:
//
//   - The filter refuses what would connect without connect, such as MSG_FASTOPEN (plan/inplace_filter.go).
//   - socket makes the socket, ties a TCP one to the loopback device, and keeps a copy (open.go).
//   - bind only records a TCP address, and listen takes any free port (servers.go).
//   - An abstract name is hashed with the sandbox's salt, and a socket file is remembered by its inode (unix.go).
//   - connect leads to the sandbox's own server, if that still has its port, or to the proxy (connect.go, entrance.go).
//   - The copy is closed once the socket is connected or listens. No close is trapped, so other copies go when /proc
//     shows that no process has the socket (held.go, holders.go). A closed datagram socket therefore keeps its address
//     from other programs for about 0.2 s.
//   - getsockname and getpeername give the addresses that the command used (shown.go).
//
// A unix datagram socket could send to any path, so the command gets a SOCK_SEQPACKET one, and a relay (datagram.go,
// senders.go).
package sockets
