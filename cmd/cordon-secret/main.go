// Command cordon-secret encrypts and decrypts secrets for cordon, which it
// spares the start-up cost of age and D-Bus. It runs on the host, reads one
// request on its standard input and writes one reply. It opens no store.
package main

import (
	"bytes"
	"crypto/fips140"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"filippo.io/age"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/store/secrets"
)

// GODEBUG=fips140=only is meant for the command, and would forbid age's ciphers.
func main() { fips140.WithoutEnforcement(run) }

func run() {
	if err := serve(); err != nil {
		fmt.Fprintln(os.Stderr, "cordon-secret:", err)
		os.Exit(1)
	}
}

func serve() error {
	if len(os.Args) > 1 {
		return errors.New("only cordon runs this program: see cordon secret --help")
	}
	// A core dump would put the key in a file.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	var request secrets.Request
	if err := json.NewDecoder(os.Stdin).Decode(&request); err != nil {
		return err
	}
	if request.Version != secrets.Version {
		return fmt.Errorf("the request has version %d, not %d", request.Version, secrets.Version)
	}
	reply, err := answer(request)
	if err != nil {
		reply = secrets.Reply{Error: err.Error(), Fix: fault.Fix(err)}
	}
	return json.NewEncoder(os.Stdout).Encode(reply)
}

func answer(request secrets.Request) (reply secrets.Reply, err error) {
	if request.Key == nil {
		if reply.Key, err = newKey(); err != nil {
			return reply, err
		}
		request.Key = reply.Key
	}
	// Sealing needs only the recipient, but must not store what could never be opened.
	identity, err := identityOf(*request.Key)
	if err != nil {
		return reply, err
	}
	for _, sealed := range request.Open {
		reply.Opened = append(reply.Opened, open(sealed, identity))
	}
	if request.Seal != nil {
		reply.Sealed, err = seal(request.Seal, identity.Recipient())
	}
	return reply, err
}

func seal(value []byte, recipient age.Recipient) ([]byte, error) {
	var sealed bytes.Buffer
	w, err := age.Encrypt(&sealed, recipient)
	if err != nil {
		return nil, err
	}
	_, err = w.Write(value)
	err = errors.Join(err, w.Close())
	return sealed.Bytes(), err
}

// open returns nil for what is damaged, or was sealed for another key.
func open(sealed []byte, identity age.Identity) []byte {
	r, err := age.Decrypt(bytes.NewReader(sealed), identity)
	if err != nil {
		return nil
	}
	value, err := io.ReadAll(r)
	if err != nil {
		return nil
	}
	return value
}
