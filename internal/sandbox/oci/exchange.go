package oci

import (
	"encoding/binary"
	"os"

	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/wire"
)

// Regular files are all that crosses into every runtime. The guest removes
// both names before the command starts.
const (
	guestConfigName = "/guest-config"
	statusName      = "/status"
)

// guestConfig is what the guest is to do.
type guestConfig struct {
	protocol.Handover
	OwnKernel bool
	Landlock  landlock.Ruleset
}

func (g *guestConfig) Fields(c *wire.Codec) {
	g.Handover.Fields(c)
	wire.Bool(c, &g.OwnKernel)
	protocol.RulesetFields(c, &g.Landlock)
}

// phase is how far the command has come.
type phase uint32

const (
	starting phase = iota
	// notExecuted has the errno as its value.
	notExecuted
	// running has the number of times that the command has stopped.
	running
	// exited has its wait status, and so has exitedLeavingProcesses.
	exited
	exitedLeavingProcesses
)

// status is one word, which the guest overwrites. So the command cannot make the write fail by filling the folder.
type status struct {
	phase phase
	value uint32
}

func (s status) write(file *os.File) error {
	_, err := file.WriteAt(binary.NativeEndian.AppendUint64(nil, uint64(s.phase)<<32|uint64(s.value)), 0)
	return err
}

func readStatus(file *os.File) status {
	var word [8]byte
	_, _ = file.ReadAt(word[:], 0) // what cannot be read has not started
	n := binary.NativeEndian.Uint64(word[:])
	return status{phase(n >> 32), uint32(n)}
}
