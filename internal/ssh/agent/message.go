package agent

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"golang.org/x/crypto/ssh"
)

// The messages of RFC 9987 that the filter tells apart.
const (
	msgFailure      = 5
	msgSuccess      = 6
	msgList         = 11
	msgIdentities   = 12
	msgSign         = 13
	msgSignature    = 14
	msgExtension    = 27
	msgUserAuth     = 50 // of RFC 4252
	sessionBind     = "session-bind@openssh.com"
	hostBoundMethod = "publickey-hostbound-v00@openssh.com"
)

const (
	// maxMessage is the bound of OpenSSH's agent.
	maxMessage = 256 << 10
	// A session's identifier is a hash: SHA-1 at the least, and SHA-512 at the most.
	minSessionID, maxSessionID = 20, 64
)

var errSize = errors.New("a message is empty or larger than 256 KiB")

// readMessage returns at least one byte, which is the message's type.
func readMessage(r io.Reader) ([]byte, error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	} else if size == 0 || size > maxMessage {
		return nil, errSize
	}
	message := make([]byte, size)
	_, err := io.ReadFull(r, message)
	return message, err
}

func writeMessage(w io.Writer, message []byte) error {
	_, err := w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...))
	return err
}

type extension struct {
	Name string `sshtype:"27"`
	Rest []byte `ssh:"rest"`
}

type bindRequest struct {
	Name                          string `sshtype:"27"`
	HostKey, SessionID, Signature []byte
	Forwarding                    bool
}

type signRequest struct {
	Key   []byte `sshtype:"13"`
	Data  []byte
	Flags uint32
}

// userAuth is what a client signs to log in, by RFC 4252, section 7. The host-bound method adds the host's key.
type userAuth struct {
	SessionID             []byte
	Type                  uint8
	User, Service, Method string
	Signed                uint8
	Algorithm             string
	Key                   []byte
	Rest                  []byte `ssh:"rest"`
}

// parseUserAuth accepts only a whole login with the key that is to sign it. hostKey is nil if it names none.
func parseUserAuth(request signRequest) (auth userAuth, hostKey []byte, ok bool) {
	if ssh.Unmarshal(request.Data, &auth) != nil || auth.Type != msgUserAuth || auth.Service != "ssh-connection" ||
		auth.Signed != 1 || !bytes.Equal(auth.Key, request.Key) {
		return auth, nil, false
	}
	if auth.Method != hostBoundMethod {
		return auth, nil, auth.Method == "publickey" && len(auth.Rest) == 0
	}
	var bound struct{ HostKey []byte }
	err := ssh.Unmarshal(auth.Rest, &bound)
	return auth, bound.HostKey, err == nil && len(bound.HostKey) > 0
}

type identity struct{ key, comment []byte }

type identitiesAnswer struct {
	Count uint32 `sshtype:"12"`
	Rest  []byte `ssh:"rest"`
}

type identityEntry struct {
	Key, Comment []byte
	Rest         []byte `ssh:"rest"`
}

func parseIdentities(message []byte) (all []identity, err error) {
	var answer identitiesAnswer
	if err := ssh.Unmarshal(message, &answer); err != nil {
		return nil, err
	}
	for rest := answer.Rest; uint32(len(all)) < answer.Count; {
		var entry identityEntry
		if err := ssh.Unmarshal(rest, &entry); err != nil {
			return nil, err
		}
		all, rest = append(all, identity{entry.Key, entry.Comment}), entry.Rest
	}
	return all, nil
}

func marshalIdentities(all []identity) []byte {
	message := ssh.Marshal(identitiesAnswer{Count: uint32(len(all))})
	for _, one := range all {
		message = append(message, ssh.Marshal(identityEntry{Key: one.key, Comment: one.comment})...)
	}
	return message
}

// describe names a request that is never passed on.
func describe(message []byte) string {
	switch message[0] {
	case 7, 17, 20, 24, 25, 26:
		return "add a key to the SSH agent"
	case 8, 9, 18, 19, 21:
		return "remove keys from the SSH agent"
	case 22, 23:
		return "lock or unlock the SSH agent"
	case msgExtension:
		return "pass an extension to the SSH agent"
	}
	return "pass an unknown request to the SSH agent"
}
