// Ifcheck reports an if or a switch whose header holds a statement that its condition does not test, such as
//
//	if count++; stopping {
//
// Such a statement runs whatever the condition says, and a reader who skims the conditions misses it.
//
//	ifcheck DIR
package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: ifcheck DIR")
		os.Exit(2)
	}
	failed := false
	err := filepath.WalkDir(os.Args[1], func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || filepath.Ext(path) != ".go" {
			return err
		}
		positions := token.NewFileSet()
		file, err := parser.ParseFile(positions, path, nil, parser.ParseComments)
		if err != nil || ast.IsGenerated(file) {
			return err
		}
		for _, statement := range hidden(file) {
			fmt.Printf("%s: put this statement on a line of its own\n", positions.Position(statement.Pos()))
			failed = true
		}
		return nil
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, "ifcheck:", err)
	}
	if failed || err != nil {
		os.Exit(1)
	}
}

// hidden lists the statements in headers that give a value to nothing that is then tested.
func hidden(file *ast.File) (found []ast.Stmt) {
	ast.Inspect(file, func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.IfStmt:
			if n.Init != nil && !feeds(n.Init, n.Cond) {
				found = append(found, n.Init)
			}
		case *ast.SwitchStmt:
			if n.Init != nil && !feeds(n.Init, n.Body) && (n.Tag == nil || !feeds(n.Init, n.Tag)) {
				found = append(found, n.Init)
			}
		}
		return true
	})
	return found
}

// feeds reports whether a statement is a plain assignment to something that the test mentions.
func feeds(statement ast.Stmt, test ast.Node) (mentioned bool) {
	assignment, ok := statement.(*ast.AssignStmt)
	if !ok || assignment.Tok != token.DEFINE && assignment.Tok != token.ASSIGN {
		return false
	}
	ast.Inspect(test, func(node ast.Node) bool {
		if used, ok := node.(ast.Expr); ok {
			same := func(assigned ast.Expr) bool { return types.ExprString(assigned) == types.ExprString(used) }
			mentioned = mentioned || slices.ContainsFunc(assignment.Lhs, same)
		}
		return !mentioned
	})
	return mentioned
}
