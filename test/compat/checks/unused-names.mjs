import ts from 'typescript';
import { compile, exportsOf, stringsOf } from './reports.mjs';

/**
 * What the `reports` offer and the `sources` (text by path) never use: exports, members, overloads, optional parameters
 * and the strings of unions. The compiler resolves each use, so a namesake elsewhere counts for nothing.
 */
export function unusedNames(reports, sources) {
  const { checker, sets, sources: files } = compile([reports], sources);
  const used = usesIn(checker, files, new Set(sets[0].values()));
  const offered = [...sets[0]].flatMap(([specifier, report]) =>
    offersIn(checker, report).map(({ key, name }) => ({ key, name: `${specifier} ${name}` })),
  );
  return { count: offered.length, unused: offered.filter(({ key }) => !used.has(key)).map(({ name }) => name) };
}

/** The same for a declaration that several reports repeat, so that one use serves them all. */
function keyOf(node) {
  const statement = ts.findAncestor(node, ({ parent }) => ts.isSourceFile(parent));
  return `${statement.getText().replace(/^export /, '')} ${node.kind} ${statement.end - node.end}`;
}

/** A string of a named union is known by the whole union, since the compiler forgets where a type came from. */
const unionKey = (strings, value) => `${value} of ${strings.toSorted()}`;
const memberKey = (member, value) => `${value} of ${keyOf(member)}`;

function isMember(node) {
  const isMemberNode = ts.isClassElement(node) || ts.isTypeElement(node);
  return isMemberNode && !(ts.getCombinedModifierFlags(node) & ts.ModifierFlags.Protected);
}

function offersIn(checker, report) {
  const offers = exportsOf(checker, report).map((symbol) => ({ key: symbol, name: symbol.name }));

  function visit(node, path) {
    // Users never write these out. The unions that are made from them are covered.
    if (ts.isVariableStatement(node) || ts.isTypeParameterDeclaration(node) || isListOfKeys(node)) return;
    if (ts.isConditionalTypeNode(node)) return [node.trueType, node.falseType].forEach((type) => visit(type, path));
    if (node.name && ts.isComputedPropertyName(node.name)) return;
    if (ts.isClassElement(node) && !isMember(node)) return;

    const isNamed = node.name && (isMember(node) || ts.isSourceFile(node.parent));
    const name = isNamed ? [path, node.name.getText()].filter(Boolean).join('.') : path;
    const isCallable = ts.isFunctionLike(node) && !ts.isAccessor(node) && !ts.isIndexSignatureDeclaration(node);

    if (isCallable && !ts.isTypeNode(node)) {
      const parameters = node.parameters.map((parameter) => parameter.name.getText());
      offers.push({ key: keyOf(node), name: `${name}(${parameters.join(', ')})` });
      for (const parameter of node.parameters.filter(({ questionToken }) => questionToken)) {
        offers.push({ key: keyOf(parameter), name: `${name}(${parameter.name.getText()}?)` });
      }
    } else if (isMember(node) && node.name) {
      offers.push({ key: keyOf(node), name });
      for (const value of stringsWrittenIn(node.type)) {
        offers.push({ key: memberKey(node, value), name: `${name}: '${value}'` });
      }
    } else if (ts.isTypeAliasDeclaration(node)) {
      const strings = stringsOf(checker.getTypeAtLocation(node.name));
      for (const value of strings) offers.push({ key: unionKey(strings, value), name: `${name}: '${value}'` });
    }
    ts.forEachChild(node, (child) => visit(child, name));
  }
  ts.forEachChild(report, (statement) => visit(statement, ''));
  return offers;
}

function isListOfKeys(node) {
  if (!ts.isInterfaceDeclaration(node) || ts.getCombinedModifierFlags(node) & ts.ModifierFlags.Export) return false;
  return node.getSourceFile().text.includes(`= keyof ${node.name.text};`);
}

function stringsWrittenIn(type) {
  const members = type && ts.isUnionTypeNode(type) ? type.types : [];
  return members.flatMap(({ literal }) => (literal && ts.isStringLiteral(literal) ? [literal.text] : []));
}

function usesIn(checker, files, reports) {
  const used = new Set();
  const ours = (declarations = []) => declarations.filter((node) => node && reports.has(node.getSourceFile()));
  const use = (declarations) => ours(declarations).forEach((node) => used.add(keyOf(node)));
  const declarationsOf = (type, name) =>
    (type?.isUnion() ? type.types : [type]).flatMap((part) => part?.getProperty(name)?.declarations ?? []);
  const filledBy = (property) => declarationsOf(checker.getContextualType(property.parent), property.name.text ?? '');

  function useExport(identifier) {
    const symbol = ts.isShorthandPropertyAssignment(identifier.parent)
      ? checker.getShorthandAssignmentValueSymbol(identifier.parent)
      : checker.getSymbolAtLocation(identifier);
    used.add(symbol?.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol);
  }

  /** What a parameter takes in general. In a generic call, the compiler narrows it to this very argument. */
  function declaredTypeOf(argument) {
    const { parent: call } = argument;
    const parameter = checker.getResolvedSignature(call)?.declaration?.parameters[call.arguments.indexOf(argument)];
    const constraint = parameter && checker.getTypeAtLocation(parameter).getConstraint();
    return constraint?.isUnion() ? constraint : checker.getContextualType(argument);
  }

  function useString(node) {
    const expected = ts.isCallExpression(node.parent) ? declaredTypeOf(node) : checker.getContextualType(node);
    if (expected) used.add(unionKey(stringsOf(expected), node.text));
    if (!ts.isPropertyAssignment(node.parent)) return;
    for (const member of ours(filledBy(node.parent))) used.add(memberKey(member, node.text));
  }

  function useCall(call) {
    const declaration = checker.getResolvedSignature(call)?.declaration;
    if (declaration) use([declaration, ...declaration.parameters.slice(0, call.arguments?.length ?? 0)]);
  }

  function visit(node) {
    if (ts.isImportDeclaration(node)) return;
    if (ts.isIdentifier(node)) useExport(node);
    else if (ts.isStringLiteral(node)) useString(node);
    else if (ts.isCallExpression(node) || ts.isNewExpression(node)) useCall(node);
    else if (ts.isPropertyAccessExpression(node)) {
      // A method is used by a call, which tells its overloads apart.
      use(checker.getSymbolAtLocation(node)?.declarations?.filter((member) => !ts.isMethodDeclaration(member)));
    } else if (node.name && ts.isObjectLiteralExpression(node.parent)) use(filledBy(node));
    else if (ts.isBindingElement(node) && ts.isObjectBindingPattern(node.parent)) {
      use(declarationsOf(checker.getTypeAtLocation(node.parent), (node.propertyName ?? node.name).text ?? ''));
    }
    ts.forEachChild(node, visit);
  }
  files.forEach((file) => ts.forEachChild(file, visit));
  return used;
}
