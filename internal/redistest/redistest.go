// Package redistest runs real Redis servers on loopback for tests and
// benchmarks. Everything that it starts is stopped when the test ends.
//
// The servers run in real time, so they cannot be used inside a
// testing/synctest bubble.
package redistest

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// patience bounds each wait for a server, generously, for a busy machine.
const patience = 20 * time.Second

// A Server is a redis-server process that keeps nothing on disk. Its methods
// must be called from the test's goroutine.
type Server struct {
	Addr string // host:port, which Restart keeps

	t      testing.TB
	args   []string
	cmd    *exec.Cmd
	exited chan struct{} // closed once cmd has ended
}

// Start runs the redis-server on PATH and returns once it answers. If there is
// none it skips the test, or fails it when the environment has CI=true.
func Start(t testing.TB) *Server {
	t.Helper()
	return start(t, func() []string { return nil })
}

// start calls extraArgs for each try, so that any ports in them are fresh.
func start(t testing.TB, extraArgs func() []string) *Server {
	t.Helper()
	if _, err := exec.LookPath("redis-server"); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatalf("CI=true requires redis-server: %v", err)
		}
		t.Skip("redis-server is not on PATH; install it to run this test")
	}
	s := &Server{t: t}
	dir := t.TempDir()
	t.Cleanup(s.Kill)

	// Another process can take a free port before Redis binds it.
	var err error
	for range 3 {
		port := freePort(t)
		s.Addr = net.JoinHostPort("127.0.0.1", port)
		s.args = append([]string{"--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", dir}, extraArgs()...)
		if err = s.launch(); err == nil {
			return s
		}
	}
	t.Fatal(err)
	return nil
}

// Kill ends the process at once, as a crash would. It may be called again.
func (s *Server) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill() // fails only if it has already ended
		<-s.exited
		s.cmd = nil
	}
}

// Restart kills the server if it is running, and starts an empty one at Addr.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	if err := s.launch(); err != nil {
		s.t.Fatal(err)
	}
}

func (s *Server) launch() error {
	var output bytes.Buffer
	cmd := exec.Command("redis-server", s.args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // the output says why
		close(exited)
	}()
	s.cmd, s.exited = cmd, exited

	// The process id tells this server from any other that won the port.
	if !s.await("INFO server", fmt.Sprintf("process_id:%d\r\n", cmd.Process.Pid)) {
		s.Kill()
		return fmt.Errorf("redis-server did not start on %s:\n%s", s.Addr, &output)
	}
	return nil
}

// await repeats a command until its reply contains want. It reports false if
// the server exits or patience runs out.
func (s *Server) await(command, want string) bool {
	deadline := time.After(patience)
	for {
		if reply, err := s.ask(command); err == nil && strings.Contains(reply, want) {
			return true
		}
		select {
		case <-s.exited:
			return false
		case <-deadline:
			return false
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// ask sends an inline command and returns the raw reply. A go-redis client
// would log and back off while the server is starting.
func (s *Server) ask(command string) (string, error) {
	conn, err := net.DialTimeout("tcp", s.Addr, patience)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(patience)); err != nil {
		return "", err
	}
	if _, err := fmt.Fprintf(conn, "%s\r\nQUIT\r\n", command); err != nil {
		return "", err
	}
	reply, err := io.ReadAll(conn)
	return string(reply), err
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return ln
}

func freePort(t testing.TB) string {
	t.Helper()
	ln := listen(t)
	defer ln.Close()
	return fmt.Sprint(ln.Addr().(*net.TCPAddr).Port)
}

// Silent returns the address of a listener that accepts connections and never
// answers, like a Redis that has hung. It needs no redis-server.
func Silent(t testing.TB) string {
	t.Helper()
	ln := listen(t)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			conn, err := ln.Accept()
			if err != nil {
				return
			}
			defer conn.Close() // held open until the listener closes
		}
	}()
	t.Cleanup(func() {
		ln.Close()
		<-done
	})
	return ln.Addr().String()
}
