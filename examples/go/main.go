// Streams one rank's shard of a model from a server, checks each tensor's bytes, and then has the
// server judge all the ranks. It uses only code that protoc generates; see docs/service.md.
//
//	go run . localhost:50051 model.yaml
package main

import (
	"context"
	"errors"
	"fmt"
	"hash/crc64"
	"io"
	"log"
	"os"

	"google.golang.org/grpc"

	pb "example/sameseed/v1"
)

const world = 2

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// each calls take with every message of a stream.
func each[T any](receive func() (T, error), take func(T)) {
	for {
		message, err := receive()
		if errors.Is(err, io.EOF) {
			return
		}
		take(must(message, err))
	}
}

// download gets one rank's tensors, and reports the checksums of the bytes that arrived.
func download(client pb.SameseedClient, manifest string, rank uint64) *pb.CheckRequest_Rank {
	model := &pb.Model{Manifest: manifest, Shard: &pb.Shard{Rank: rank, World: world}}
	stream := must(client.Generate(context.Background(), &pb.GenerateRequest{Model: model}))
	held := &pb.CheckRequest_Rank{Rank: rank}
	hash := crc64.New(crc64.MakeTable(crc64.ECMA)) // Go's ECMA is CRC-64/XZ.
	each(stream.Recv, func(response *pb.GenerateResponse) {
		data := response.Data
		for _, segment := range response.Segments {
			hash.Write(data[:segment.Size]) // A real client would keep these bytes.
			data = data[segment.Size:]
			if output := segment.Result; output != nil {
				sum := hash.Sum64()
				hash.Reset()
				held.Outputs = append(held.Outputs,
					&pb.CheckRequest_Holding{Name: output.Name, Slice: output.Slice, Crc64: &sum})
			}
		}
	})
	return held
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: go run . ADDRESS MANIFEST")
	}
	connection := must(grpc.Dial(os.Args[1], grpc.WithInsecure()))
	defer connection.Close()
	client := pb.NewSameseedClient(connection)
	manifest := string(must(os.ReadFile(os.Args[2])))

	request := &pb.CheckRequest{Model: &pb.Model{Manifest: manifest}}
	for rank := uint64(0); rank < world; rank++ {
		request.Ranks = append(request.Ranks, download(client, manifest, rank))
	}
	var verdict *pb.CheckResponse // The last message. Those before it hold only progress.
	each(must(client.Check(context.Background(), request)).Recv,
		func(response *pb.CheckResponse) { verdict = response })
	if !verdict.Ok {
		log.Fatal(verdict.Faults)
	}
	fmt.Println("digest", verdict.Digest)
}
