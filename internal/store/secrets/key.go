package secrets

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/cordon/cordon/internal/companion"
	"github.com/cordon/cordon/internal/fault"
)

const keyFile = "key.json"

// Key is the age key of a store.
type Key struct {
	versioned
	Recipient string `json:"recipient"`
	// Identity is empty if the keyring holds it, under the Recipient.
	Identity string `json:"identity,omitempty"`
}

// Request is what cordon-secret reads, as JSON. It makes a key if Key is nil.
type Request struct {
	Version int
	Key     *Key
	Seal    []byte
	Open    [][]byte
}

// Reply is what it writes. What it could not open is nil.
type Reply struct {
	Key    *Key
	Sealed []byte
	Opened [][]byte
	// Error is set if it failed. It has no Fix if the key is lost.
	Error, Fix string
}

func (f folder) key() (*Key, error) {
	path := f.path + "/" + keyFile
	if !f.has(keyFile) {
		return nil, f.resetFix(errors.New("the key to the secrets is missing: " + path))
	}
	var key Key
	if err := f.read(keyFile, &key); errors.Is(err, errDamaged) {
		return nil, f.resetFix(err)
	} else if err != nil {
		return nil, err
	}
	if info, _ := f.Stat(keyFile); key.Identity != "" && info.Perm()&0o077 != 0 {
		return nil, fault.New("the key to the secrets is open to other users", "chmod 600 "+fault.ShellWord(path))
	}
	return &key, nil
}

// keyToSeal returns nil if a new key is due. None is while secrets are stored,
// because their own may yet be restored.
func (f folder) keyToSeal() (*Key, error) {
	if files, err := f.files(); err != nil || len(files) == 0 && !f.has(keyFile) {
		return nil, err
	}
	return f.key()
}

func findHelper() (string, error) { return companion.Find("cordon-secret", "a secret") }

// runHelper runs cordon-secret. Values pass through pipes alone.
func (f folder) runHelper(request Request) (Reply, error) {
	var reply Reply
	program, err := findHelper()
	if err != nil {
		return reply, err
	}
	request.Version = Version
	question, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	var complaint strings.Builder
	cmd := exec.Command(program)
	cmd.Dir, cmd.Stdin, cmd.Stderr = "/", bytes.NewReader(question), &complaint
	answer, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(answer, &reply)
	}
	switch {
	case err != nil:
		return reply, fault.WithFix(fmt.Errorf("%s failed: %w %s", program, err, strings.TrimSpace(complaint.String())),
			"install it from the same release as cordon")
	case reply.Fix != "":
		return reply, fault.New(reply.Error, reply.Fix)
	case reply.Error != "":
		return reply, f.resetFix(errors.New(reply.Error))
	}
	return reply, nil
}
