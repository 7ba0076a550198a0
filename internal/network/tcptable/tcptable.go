// Package tcptable reads what /proc says of a network namespace's TCP sockets. It runs on the host, and trusts the kernel.
// Each function takes a net folder of /proc, and finds no socket in one that has gone.
package tcptable

import (
	"bufio"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Count returns how many sockets listen or are connected. It takes microseconds.
func Count(dir string) (count int) {
	for _, name := range []string{"/sockstat", "/sockstat6"} {
		text, _ := os.ReadFile(dir + name)
		// Each file's first such line is TCP's.
		_, rest, _ := strings.Cut(string(text), ": inuse ")
		var inUse int
		if fields := strings.Fields(rest); len(fields) > 0 {
			inUse, _ = strconv.Atoi(fields[0])
		}
		count += inUse
	}
	return count
}

// Ports is what Read has found.
type Ports struct {
	// Listening has the inode of a socket that listens on each port.
	Listening map[uint16]string
	// Connected has the ports at either end of the connections, which are listed for a minute after they close.
	Connected map[uint16]bool
}

// Read takes milliseconds, since the kernel walks a table that has room for the whole host's connections.
func Read(dir string) Ports {
	ports := Ports{Listening: map[uint16]string{}, Connected: map[uint16]bool{}}
	eachSocket(dir, func(local, remote uint16, listens bool, inode string) {
		if listens {
			ports.Listening[local] = inode
		} else {
			ports.Connected[local], ports.Connected[remote] = true, true
		}
	})
	return ports
}

// ListeningOn returns the inode of each socket that listens on a port, at any address. It takes as long as Read.
func ListeningOn(dir string, port uint16) (inodes []string) {
	eachSocket(dir, func(local, _ uint16, listens bool, inode string) {
		// A table that changes while it is read can show a socket twice.
		if listens && local == port && !slices.Contains(inodes, inode) {
			inodes = append(inodes, inode)
		}
	})
	return inodes
}

func eachSocket(dir string, visit func(local, remote uint16, listens bool, inode string)) {
	const listening = "0A"
	for _, name := range []string{"/tcp", "/tcp6"} {
		table, err := os.Open(dir + name)
		if err != nil {
			continue
		}
		lines := bufio.NewScanner(table)
		lines.Scan() // the heading
		// "slot local:port remote:port state queues timer retransmits uid timeout inode …"
		for lines.Scan() {
			if fields := strings.Fields(lines.Text()); len(fields) >= 10 {
				visit(portOf(fields[1]), portOf(fields[2]), fields[3] == listening, fields[9])
			}
		}
		_ = table.Close()
	}
}

func portOf(address string) uint16 {
	_, hex, _ := strings.Cut(address, ":")
	port, _ := strconv.ParseUint(hex, 16, 16)
	return uint16(port)
}
