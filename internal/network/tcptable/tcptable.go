// Package tcptable reads what /proc says of a network namespace's TCP sockets. It runs on the host, and trusts the kernel.
// Each function takes a net folder of /proc, and finds no socket in one that has gone.
package tcptable

import (
	"bufio"
	"os"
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
	const listening = "0A"
	ports := Ports{Listening: map[uint16]string{}, Connected: map[uint16]bool{}}
	for _, name := range []string{"/tcp", "/tcp6"} {
		table, err := os.Open(dir + name)
		if err != nil {
			continue
		}
		lines := bufio.NewScanner(table)
		lines.Scan() // the heading
		// "slot local:port remote:port state queues timer retransmits uid timeout inode …"
		for lines.Scan() {
			switch fields := strings.Fields(lines.Text()); {
			case len(fields) < 10:
			case fields[3] == listening:
				ports.Listening[portOf(fields[1])] = fields[9]
			default:
				ports.Connected[portOf(fields[1])], ports.Connected[portOf(fields[2])] = true, true
			}
		}
		_ = table.Close()
	}
	return ports
}

func portOf(address string) uint16 {
	_, hex, _ := strings.Cut(address, ":")
	port, _ := strconv.ParseUint(hex, 16, 16)
	return uint16(port)
}
