package session

import (
	"bytes"
	"context"
	"os"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/approval"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/scrub"
	"github.com/cordon/cordon/internal/store/secrets"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/internal/transfer"
)

// JudgeWrite returns the Question that the approval policy wants answered before a WriteFile, or nil.
// It names the file that name leads to. It returns an error if the sandbox would refuse the write whatever the answer.
func (h *Handle) JudgeWrite(name string) (*approval.Question, error) {
	client, err := h.connect()
	if err != nil {
		return nil, err
	}
	defer client.close()
	r, _, err := client.ask(&call{method: methodJudgeWrite, name: name})
	fault.Tell(h.Warn, append(client.notes, r.result.Notes...)...)
	if err == nil {
		err = r.result.Err()
	}
	if err != nil || len(r.data) == 0 {
		return nil, err
	}
	const reason = "approval is untrusted, and this changes files"
	return &approval.Question{Action: fault.Printable("write " + string(r.data)), Reason: reason}, nil
}

// Scrubber returns a function that takes out the session's secrets, and the stored ones and variables with these names.
// The session scrubs those too from now on.
func (h *Handle) Scrubber(names ...string) (func(string) string, error) {
	client, err := h.connect()
	if err != nil {
		return nil, err
	}
	client.close()
	fault.Tell(h.Warn, client.notes...)
	known, store, scope := client.secrets, options.SecretStore(), secrets.Scope{Home: client.home, Workspace: client.workspace}
	if host, _, err := (options.Options{Workspace: client.workspace}).Locate(); err == nil { // a home's starter may have left
		scope.Project = host.Project
	}
	for _, name := range names {
		if slices.ContainsFunc(known, func(secret scrub.Secret) bool { return secret.Name == name }) {
			continue
		}
		// A secret may come from the variable of its name. One from a command is known once that has run.
		if value := strings.TrimSpace(os.Getenv(name)); secrets.CheckValue(value, false) == nil {
			known = append(known, scrub.Secret{Name: name, Value: value})
		}
		var loaded []secrets.Opened
		stored, err := store.Has(name, scope)
		if stored {
			loaded, err = store.Load([]string{name}, scope)
		}
		if err != nil {
			return nil, err
		}
		for _, secret := range loaded {
			known = append(known, secret.Secret)
		}
	}
	if fresh := known[len(client.secrets):]; len(fresh) > 0 {
		if _, _, err := h.call(&call{method: methodScrub, run: supervisor.RunRequest{Secrets: fresh}}); err != nil {
			return nil, err
		}
	}
	return scrub.New(known).String, nil
}

// Open has the session's init open a file or folder for reading.
func (h *Handle) Open(name string) (*os.File, error) {
	_, fds, err := h.call(&call{method: methodOpen, name: name})
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fds[0]), name), nil
}

// maxInMessage is the most that WriteFile sends in its call. More is streamed, to a file that takes the old one's place.
const maxInMessage = 16 << 20

// WriteFile makes data the contents of a file that is found as for Open. It makes missing folders.
func (h *Handle) WriteFile(name string, data []byte) error {
	if len(data) > maxInMessage {
		return h.withFiles(func(f *files) error {
			f.asFileTools = true
			return transfer.Write(context.Background(), transfer.Place{Tree: f, Path: name}, bytes.NewReader(data))
		})
	}
	_, _, err := h.call(&call{method: methodWrite, name: name, data: data})
	return err
}
