// Package listen is what every TCP source shares: an accept loop that survives
// errors and stops promptly, and a memory budget for requests being received.
package listen

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// DefaultMaxConns is how many connections a listener serves at once. Further
// clients wait in the kernel's queue.
const DefaultMaxConns = 8192

const (
	acceptRetry = 50 * time.Millisecond
	logInterval = 10 * time.Second
)

// Options describe a listener. Only Address is required.
type Options struct {
	Address  string                // host:port
	TLS      *tls.Config           // nil for plain TCP
	Admit    func(netip.Addr) bool // nil admits every client
	MaxConns int                   // 0 means DefaultMaxConns
	Drain    time.Duration         // how long reads go on after a stop, for protocols with no acknowledgement
	Logger   *slog.Logger          // nil means slog.Default()
}

// A Listener is a bound port. Either call Serve, or hand it to a server that
// takes a net.Listener.
type Listener struct {
	opts   Options
	socket net.Listener
	slots  chan struct{}
	closed chan struct{}
	close  func() error

	acceptLog, clientLog rate.Sometimes
}

// TCP binds the address.
func TCP(opts Options) (*Listener, error) {
	socket, err := net.Listen("tcp", opts.Address)
	if err != nil {
		return nil, err
	}
	return newListener(socket, opts), nil
}

func newListener(socket net.Listener, opts Options) *Listener {
	if opts.MaxConns == 0 {
		opts.MaxConns = DefaultMaxConns
	}
	if opts.Logger == nil {
		opts.Logger = slog.Default()
	}
	l := &Listener{
		opts:      opts,
		socket:    socket,
		slots:     make(chan struct{}, opts.MaxConns),
		closed:    make(chan struct{}),
		acceptLog: rate.Sometimes{Interval: logInterval},
		clientLog: rate.Sometimes{First: 5, Interval: logInterval},
	}
	l.close = sync.OnceValue(func() error {
		close(l.closed)
		return socket.Close()
	})
	return l
}

// Addr returns the bound address.
func (l *Listener) Addr() net.Addr { return l.socket.Addr() }

// Close frees the port and leaves open connections alone. It may be repeated.
func (l *Listener) Close() error { return l.close() }

// Accept returns the next admitted connection. It fails only after Close.
func (l *Listener) Accept() (net.Conn, error) {
	c, err := l.accept()
	if err != nil {
		return nil, err
	}
	return l.secure(c), nil
}

// Serve runs handle for each connection, in a goroutine of its own and after
// any TLS handshake, and then closes that connection and logs handle's error.
//
// When ctx ends, reads fail with ErrStopped while writes still work, so that a
// call in flight is answered. Serve returns once every handler has.
func (l *Listener) Serve(ctx context.Context, handle func(net.Conn) error) {
	defer context.AfterFunc(ctx, func() { _ = l.Close() })()
	var handlers sync.WaitGroup
	defer handlers.Wait()
	for {
		c, err := l.accept()
		if err != nil {
			return
		}
		handlers.Go(func() {
			defer context.AfterFunc(ctx, func() { c.stop(l.opts.Drain) })()
			err := run(ctx, l.secure(c), handle)
			if err != nil && !errors.Is(err, io.EOF) && ctx.Err() == nil {
				l.Complain(c.RemoteAddr().String(), err)
			}
		})
	}
}

// Complain logs why a client was turned away, unless it has just logged others.
func (l *Listener) Complain(client string, err error) {
	l.clientLog.Do(func() { l.opts.Logger.Warn("turned a client away", "client", client, "error", err) })
}

func run(ctx context.Context, c net.Conn, handle func(net.Conn) error) (err error) {
	defer c.Close()
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
	}()
	if secured, ok := c.(*tls.Conn); ok {
		ctx, cancel := context.WithTimeout(ctx, StallTimeout)
		defer cancel()
		if err := secured.HandshakeContext(ctx); err != nil {
			return fmt.Errorf("TLS handshake: %w", err)
		}
	}
	return handle(c)
}

func (l *Listener) secure(c *conn) net.Conn {
	if l.opts.TLS == nil {
		return c
	}
	return tls.Server(c, l.opts.TLS)
}

func (l *Listener) accept() (*conn, error) {
	if len(l.slots) == cap(l.slots) {
		l.acceptLog.Do(func() {
			l.opts.Logger.Warn("too many connections: new clients wait", "limit", l.opts.MaxConns)
		})
	}
	select {
	case l.slots <- struct{}{}:
	case <-l.closed:
		return nil, net.ErrClosed
	}
	for {
		socket, err := l.socket.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			<-l.slots
			return nil, err
		case err != nil:
			// Running out of descriptors or memory passes; the port must outlive it.
			l.acceptLog.Do(func() { l.opts.Logger.Warn("cannot accept connections; retrying", "error", err) })
			time.Sleep(acceptRetry)
		case !l.admits(socket.RemoteAddr()):
			l.Complain(socket.RemoteAddr().String(), errors.New("its address is not allowed"))
			_ = socket.Close()
		default:
			return &conn{Conn: socket, release: sync.OnceFunc(func() { <-l.slots })}, nil
		}
	}
}

func (l *Listener) admits(client net.Addr) bool {
	return l.opts.Admit == nil || l.opts.Admit(client.(*net.TCPAddr).AddrPort().Addr().Unmap())
}
