package flumethrift_test

import (
	"context"
	"fmt"
	"log"

	"github.com/spillwaylog/spillway/agent/flumethrift"
	"github.com/spillwaylog/spillway/dualchannel"
)

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	// This stands in for an agent.
	server, err := flumethrift.Listen("127.0.0.1:0", flumethrift.Compact)
	if err != nil {
		log.Fatal(err)
	}
	go server.Serve(ctx, func(_ context.Context, events []dualchannel.Event) error {
		for _, e := range events {
			fmt.Printf("%s: %s\n", e.Headers.Get("app"), e.Body)
		}
		return nil
	})

	client := flumethrift.NewClient(server.Addr().String(), flumethrift.Options{})
	defer client.Close()
	n, err := client.Append(ctx, dualchannel.Event{
		Headers: dualchannel.Headers{{Key: "app", Value: "web"}},
		Body:    []byte("GET /index.html 200"),
	})
	fmt.Println(n, err)
	// Output:
	// web: GET /index.html 200
	// 1 <nil>
}
