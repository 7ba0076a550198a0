package intercept

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
)

func frame(first byte, text string) string {
	return string(frameHeader(first, int64(len(text)))) + text
}

// openWebSocket returns a connection to a server that sends back every byte.
func openWebSocket(t *testing.T, r *rig, answer string) (*http.Response, io.Writer, *bufio.Reader) {
	r.start(t, func(w http.ResponseWriter, r *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer func() { _ = conn.Close() }()
		write(conn, "HTTP/1.1 101 "+value+"\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"+answer+
			"Echo: "+r.Header.Get("Sec-Websocket-Protocol")+r.Header.Get("Sec-Websocket-Extensions")+"\r\n\r\n")
		_, _ = io.Copy(conn, conn)
	})
	conn, reader := r.connect(site)
	write(conn, "GET / HTTP/1.1\r\nHost: "+site+"\r\nConnection: keep-alive, Upgrade\r\nUpgrade: websocket\r\n"+
		"Sec-WebSocket-Protocol: key."+standIn+"\r\nSec-WebSocket-Extensions: permessage-deflate\r\n\r\n")
	return must(http.ReadResponse(reader, nil)), conn, reader
}

func TestWebSocketIsScrubbed(t *testing.T) {
	r := &rig{secrets: boundSecret()}
	response, conn, reader := openWebSocket(t, r, "")
	if response.Status != "101 Switching Protocols" || response.Header.Get("Echo") != "key."+standIn || len(r.event().Secrets) != 1 {
		t.Fatalf("got %+v", response)
	}
	long := noise(70_000)
	for _, step := range [][2]string{
		{frame(0x81, "a "+value), frame(0x81, "a "+standIn)},
		{frame(0x81, standIn), frame(0x81, standIn)},
		{frame(0x82, ""), frame(0x82, "")},
		{frame(0x82, long[:200]+value), frame(0x82, long[:200]+standIn)},
		{frame(0x82, long+value), frame(0x82, long+standIn)},
		{frame(0x01, value[:9]) + frame(0x89, value), frame(0x89, standIn)},
		{frame(0x00, value[9:]+","+value[:9]), frame(0x01, standIn+",")},
		{frame(0x80, value[9:]), frame(0x80, standIn)},
		{frame(0x88, "\x03\xe8"+value), frame(0x88, "\x03\xe8"+standIn)},
	} {
		write(conn, step[0])
		expect(t, reader, step[1])
	}
	write(conn, frame(0xc1, "deflated"))
	if rest, _ := io.ReadAll(reader); len(rest) > 0 || r.event().Failure == nil {
		t.Errorf("a compressed frame came as %q", rest)
	}
}

func TestWebSocketExtensionsPassOnlyWithNoSecret(t *testing.T) {
	const agreed = "Sec-WebSocket-Extensions: permessage-deflate\r\n"
	if response, _, _ := openWebSocket(t, &rig{secrets: boundSecret()}, agreed); response.StatusCode != http.StatusBadGateway {
		t.Errorf("got %+v", response)
	}
	response, conn, reader := openWebSocket(t, &rig{}, agreed)
	if !strings.HasSuffix(response.Header.Get("Echo"), "permessage-deflate") {
		t.Fatalf("got %+v", response)
	}
	write(conn, frame(0xc1, "deflated"))
	expect(t, reader, frame(0xc1, "deflated"))
}

// messagesOf returns each control frame and each complete message, with its opcode first.
func messagesOf(data []byte) (messages []string) {
	source, open := bytes.NewBuffer(data), ""
	for {
		first, length, err := readFrameHeader(source)
		if err != nil || length > int64(source.Len()) {
			return messages
		}
		opcode, text := string(rune(first&^finalBit)), string(source.Next(int(length)))
		if first&controlBit != 0 {
			messages = append(messages, opcode+text)
			continue
		}
		if open == "" {
			open = opcode
		}
		open += text
		if first&finalBit != 0 {
			messages, open = append(messages, open), ""
		}
	}
}

func FuzzWebSocket(f *testing.F) {
	f.Add([]byte(frame(0x01, value[:9])+frame(0x89, value)+frame(0, "")+frame(0x80, value[9:])+frame(0x82, noise(200))), true)
	f.Add([]byte("\x82\x7f\xff\xff\xff\xff\xff\xff\xff\xff"), false)
	mask := testMask()
	f.Fuzz(func(t *testing.T, data []byte, slowly bool) {
		var source io.Reader = bytes.NewReader(data)
		if slowly {
			source = iotest.OneByteReader(source)
		}
		stream := mask.Stream()
		defer stream.Close()
		out, err := io.ReadAll(scrubWebSocket(source, mask, stream))
		got, sent := messagesOf(out), messagesOf(data)
		if len(got) > len(sent) || err == nil && len(got) < len(sent) {
			t.Fatalf("%q became %q", sent, got)
		}
		for i, text := range got {
			if strings.Contains(text, value) || len(text) != len(sent[i]) || text[0] != sent[i][0] || !stream.Found() &&
				text[0]&controlBit == 0 && text != sent[i] {
				t.Fatalf("%q became %q", sent[i], text)
			}
		}
	})
}
