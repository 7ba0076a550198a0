package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// maxMessage leaves room for a file of maxFile bytes in which each takes two, as a line break or a quote does.
// The SDK copies a message many times over, so a longer one must not reach it.
const maxMessage = 2*maxFile + 1<<20

func stdioTransport() mcp.Transport {
	input := &boundedInput{in: bufio.NewReaderSize(os.Stdin, 64<<10), out: os.Stdout}
	// The SDK's own limit ends the server. Only a message that is spread over many lines gets that far.
	return &mcp.IOTransport{Reader: io.NopCloser(input), Writer: os.Stdout, MaxLineLength: 2 * maxMessage}
}

// boundedInput is the client's stream less its oversized lines, which it answers itself.
type boundedInput struct {
	in *bufio.Reader
	// out must keep each Write whole beside the SDK's, as an os.File does.
	out io.Writer
	// line is what the SDK has yet to read of the current one.
	line net.Buffers
}

func (b *boundedInput) Read(p []byte) (int, error) {
	for len(b.line) == 0 {
		if err := b.readLine(); err != nil && len(b.line) == 0 {
			return 0, err
		}
	}
	n, _ := b.line.Read(p) // it fails only with the EOF of this line
	return n, nil
}

func (b *boundedInput) readLine() error {
	for size := 0; ; {
		part, err := b.in.ReadSlice('\n')
		if len(part) > 0 {
			b.line = append(b.line, bytes.Clone(part))
		}
		size += len(bytes.TrimRight(part, "\r\n"))
		if size > maxMessage {
			return b.refuseLine(err == bufio.ErrBufferFull)
		}
		if err != bufio.ErrBufferFull {
			return err
		}
	}
}

// refuseLine drops the current line, and reads any more of it only for its id, which may come last.
func (b *boundedInput) refuseLine(more bool) error {
	var outer envelope
	for _, part := range b.line {
		outer.add(part)
	}
	b.line = nil
	for more {
		part, err := b.in.ReadSlice('\n') // the next read meets any other error again
		outer.add(part)
		more = err == bufio.ErrBufferFull
	}
	var message struct {
		ID     json.RawMessage `json:"id"`
		Method string          `json:"method"`
	}
	understood := json.Unmarshal(outer.text, &message) == nil
	if understood && message.ID == nil {
		return nil // a notification gets no reply
	}
	reply, err := json.Marshal(struct {
		Version string          `json:"jsonrpc"`
		ID      json.RawMessage `json:"id"`
		Error   jsonrpc.Error   `json:"error"`
	}{"2.0", message.ID, jsonrpc.Error{
		Code: jsonrpc.CodeInvalidRequest,
		Message: fmt.Sprintf("the message is larger than %d MiB, so nothing was done; send less in one call",
			maxMessage>>20),
	}})
	if err != nil {
		return err
	}
	reply = append(reply, '\n')
	if understood && message.Method == "" {
		b.line = net.Buffers{reply} // it answers a question of ours, which must not go on waiting
		return nil
	}
	_, err = b.out.Write(reply)
	return err
}

// maxEnvelope is far more than an id and a method take.
const maxEnvelope = 4 << 10

// envelope collects the outermost level of a JSON text, with the objects and
// arrays in it left empty. encoding/json would hold each string whole.
type envelope struct {
	text              []byte
	depth             int
	inString, escaped bool
}

func (e *envelope) add(part []byte) {
	for _, c := range part {
		before := e.depth
		switch {
		case e.escaped:
			e.escaped = false
		case e.inString:
			e.inString, e.escaped = c != '"', c == '\\'
		case c == '"':
			e.inString = true
		case c == '{' || c == '[':
			e.depth++
		case c == '}' || c == ']':
			e.depth--
		case c == ' ' || c == '\t':
			continue
		}
		if min(before, e.depth) <= 1 && len(e.text) < maxEnvelope {
			e.text = append(e.text, c)
		}
	}
}
