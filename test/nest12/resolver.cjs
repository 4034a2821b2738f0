/** Makes jest take every `@nestjs/*` package from this folder. */
module.exports = (request, options) =>
  request.startsWith('@nestjs/')
    ? options.defaultResolver(request, { ...options, basedir: __dirname })
    : options.defaultResolver(request, options);
