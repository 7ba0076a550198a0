// Package signer is both ends of --git-sign, and only cordon-proxy links it. The Client runs in the sandbox, as git's
// signing program. The Server runs on the host: it trusts its signing.Signer, and nothing that a client sends.
//
// A connection carries one request and one reply, in JSON.
package signer

// request asks for a signature, or for the public key. The server only compares Key and Namespace with its own.
type request struct {
	PublicKey bool
	Key       string
	// Namespace is empty for OpenPGP.
	Namespace string
	Payload   []byte
}

// reply has Data, or a Cause and perhaps a Fix.
type reply struct {
	Data       []byte
	Cause, Fix string
}

const (
	// maxRequest leaves room for base64, and for a payload that is a little too large to be told so.
	maxRequest = 2 * maxPayload
	// namespace is that of git's SSH signatures.
	namespace = "git"
)
