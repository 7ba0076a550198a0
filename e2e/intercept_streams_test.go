//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"golang.org/x/net/websocket"
)

// streamingClient makes a gRPC call whose second message waits for the first answer, and then opens a WebSocket.
const streamingClient = `const key = process.env.API_KEY, seen = text => text.replaceAll(key, "STAND-IN")
const message = text => Buffer.from("\0\0\0\0" + String.fromCharCode(text.length) + text)
const session = require("http2").connect("https://api.test")
const call = session.request({":method": "POST", ":path": "/grpc", "content-type": "application/grpc", te: "trailers", "x-key": key})
let answers = ""
call.write(message("one"))
call.once("data", () => call.end(message("two")))
call.on("data", data => answers += data)
call.on("trailers", trailers => call.trailer = trailers["grpc-message"])
call.on("close", () => {
	console.log(answers == message("one " + key) + message("two " + key), seen(call.trailer))
	session.close()
	const socket = new WebSocket("wss://api.test/socket", ["key." + key])
	socket.onmessage = event => { console.log(seen(event.data), seen(socket.protocol)); socket.close() }
})`

func TestInterceptedGRPCAndWebSocket(t *testing.T) {
	intercepting(t, func(w *interceptWorld) {
		const value = "fake-Zq81Lm0RtY7uVb3NcX5dWe9H"
		w.web.HandleFunc("/grpc", func(out http.ResponseWriter, r *http.Request) {
			out.Header().Set("Content-Type", "application/grpc")
			message := make([]byte, 8)
			for _, err := io.ReadFull(r.Body, message); err == nil; _, err = io.ReadFull(r.Body, message) {
				answer := string(message[5:]) + " " + r.Header.Get("X-Key")
				_, _ = fmt.Fprintf(out, "\x00\x00\x00\x00%c%s", len(answer), answer)
				_ = http.NewResponseController(out).Flush()
			}
			out.Header().Set(http.TrailerPrefix+"Grpc-Message", r.Header.Get("X-Key"))
		})
		w.web.Handle("/socket", websocket.Server{Handler: func(conn *websocket.Conn) {
			_, _ = io.WriteString(conn, conn.Config().Protocol[0])
			_, _ = io.Copy(io.Discard, conn)
		}})
		w.write("client.js", streamingClient)
		w.env = append(w.env, "API_KEY="+value)

		w.inside("node --no-warnings --experimental-websocket client.js", "--secret", "API_KEY@api.test").
			succeeds().prints("true STAND-IN\nkey.STAND-IN key.STAND-IN\n")
		seen := w.received()
		if len(seen) != 2 || seen[0].Proto != "HTTP/2.0" || seen[0].Header.Get("X-Key") != value ||
			seen[1].Header.Get("Sec-Websocket-Protocol") != "key."+value {
			t.Errorf("the server got %+v", seen)
		}
	})
}
